//! Values on their way into a statement and out of a row.

use uuid::Uuid;

use crate::event::{EventId, JobId};
use crate::store::{Result, StoreError};

/// One SQL value.
#[derive(Debug, Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// One row of a result.
pub struct Row<'a>(pub &'a [Cell<'a>]);

/// A type that can be a parameter.
pub trait ToCell {
    fn cell(&self) -> Cell<'_>;
}

/// A type that a column can be read as.
pub trait FromCell<'a>: Sized {
    fn from_cell(cell: Cell<'a>) -> Option<Self>;
}

/// A tuple that a row can be read as.
pub trait FromRow<'a>: Sized {
    fn from_row(row: &Row<'a>) -> Result<Self>;
}

impl<'a> Row<'a> {
    pub fn get<T: FromCell<'a>>(&self, column: usize) -> Result<T> {
        self.0.get(column).copied().and_then(T::from_cell).ok_or(StoreError::Column(column))
    }

    pub fn tuple<T: FromRow<'a>>(&self) -> Result<T> {
        T::from_row(self)
    }
}

macro_rules! to_cell {
    ($($type:ty: $value:ident => $cell:expr;)*) => {$(
        impl ToCell for $type {
            fn cell(&self) -> Cell<'_> {
                let $value = self;
                $cell
            }
        }
    )*};
}

to_cell! {
    Cell<'_>: cell => *cell;
    i64: number => Cell::Int(*number);
    u32: number => Cell::Int((*number).into());
    u16: number => Cell::Int((*number).into());
    bool: flag => Cell::Int((*flag).into());
    str: text => Cell::Text(text);
    String: text => Cell::Text(text);
    [u8]: bytes => Cell::Bytes(bytes);
    [u8; 16]: bytes => Cell::Bytes(bytes);
    Vec<u8>: bytes => Cell::Bytes(bytes);
    EventId: id => Cell::Bytes(id.0.as_bytes());
    JobId: id => Cell::Bytes(id.0.as_bytes());
}

impl<T: ToCell + ?Sized> ToCell for &T {
    fn cell(&self) -> Cell<'_> {
        T::cell(self)
    }
}

impl<T: ToCell> ToCell for Option<T> {
    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::cell)
    }
}

macro_rules! from_cell {
    ($($type:ty: $pattern:pat => $value:expr;)*) => {$(
        impl<'a> FromCell<'a> for $type {
            fn from_cell(cell: Cell<'a>) -> Option<Self> {
                if let $pattern = cell { $value } else { None }
            }
        }
    )*};
}

from_cell! {
    i64: Cell::Int(number) => Some(number);
    u32: Cell::Int(number) => number.try_into().ok();
    u16: Cell::Int(number) => number.try_into().ok();
    bool: Cell::Int(number) => Some(number != 0);
    &'a str: Cell::Text(text) => Some(text);
    String: Cell::Text(text) => Some(text.into());
    &'a [u8]: Cell::Bytes(bytes) => Some(bytes);
    Vec<u8>: Cell::Bytes(bytes) => Some(bytes.into());
    EventId: Cell::Bytes(bytes) => Uuid::from_slice(bytes).ok().map(EventId);
    JobId: Cell::Bytes(bytes) => Uuid::from_slice(bytes).ok().map(JobId);
}

impl<'a, T: FromCell<'a>> FromCell<'a> for Option<T> {
    fn from_cell(cell: Cell<'a>) -> Option<Self> {
        if let Cell::Null = cell { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}

macro_rules! from_row {
    ($(($($type:ident $column:literal),*))*) => {$(
        impl<'a, $($type: FromCell<'a>),*> FromRow<'a> for ($($type,)*) {
            fn from_row(row: &Row<'a>) -> Result<Self> {
                Ok(($(row.get::<$type>($column)?,)*))
            }
        }
    )*};
}

from_row! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) }
