//! Hashes, HMAC and random bytes.

use boa_engine::{JsResult, JsValue, js_error};
use hmac::digest::Digest;
use hmac::digest::block_api::BlockSizeUser;
use hmac::{KeyInit, Mac, SimpleHmac};
use subtle::ConstantTimeEq;

use super::{Op, Table};

pub const TABLE: Table = &[("digest", digest), ("randomBytes", random_bytes), ("constantTimeEqual", equal)];

fn compute<D: Digest + BlockSizeUser>(data: &[u8], key: Option<&[u8]>) -> JsResult<Vec<u8>> {
    let Some(key) = key else { return Ok(D::digest(data).to_vec()) };
    let mac = SimpleHmac::<D>::new_from_slice(key).map_err(|_| js_error!(RangeError: "Invalid key length"))?;
    Ok(mac.chain_update(data).finalize().into_bytes().to_vec())
}

fn digest(op: &mut Op) -> JsResult<JsValue> {
    let compute = match op.string(0)?.as_str() {
        "md5" => compute::<md5::Md5>,
        "sha1" => compute::<sha1::Sha1>,
        "sha224" => compute::<sha2::Sha224>,
        "sha256" => compute::<sha2::Sha256>,
        "sha384" => compute::<sha2::Sha384>,
        "sha512" => compute::<sha2::Sha512>,
        other => return Err(js_error!("the hash {} is not available", other)),
    };
    let key = if op.value(2).is_undefined() { None } else { Some(op.bytes(2)?) };
    let digest = compute(&op.bytes(1)?, key.as_deref())?;
    op.give_bytes(&digest)
}

fn random_bytes(op: &mut Op) -> JsResult<JsValue> {
    let mut bytes = vec![0_u8; op.parsed::<u32>(0)? as usize];
    rand::fill(bytes.as_mut_slice());
    op.give_bytes(&bytes)
}

fn equal(op: &mut Op) -> JsResult<JsValue> {
    Ok(bool::from(op.bytes(0)?.ct_eq(&op.bytes(1)?)).into())
}
