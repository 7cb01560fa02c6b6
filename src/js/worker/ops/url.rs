//! URLs and query strings, as the WHATWG standard has them.

use boa_engine::{JsResult, JsValue};
use serde_json::json;
use url::{Url, quirks};

use super::{NOTHING, Op, Table};

pub const TABLE: Table =
    &[("parseUrl", parse), ("changeUrl", change), ("parseQuery", parse_query), ("formatQuery", format_query)];

fn parts(op: &mut Op, url: &Url) -> JsResult<JsValue> {
    op.give_json(&json!({
        "href": quirks::href(url),
        "origin": quirks::origin(url),
        "protocol": quirks::protocol(url),
        "username": quirks::username(url),
        "password": quirks::password(url),
        "host": quirks::host(url),
        "hostname": quirks::hostname(url),
        "port": quirks::port(url),
        "pathname": quirks::pathname(url),
        "search": quirks::search(url),
        "hash": quirks::hash(url),
    }))
}

fn parse(op: &mut Op) -> JsResult<JsValue> {
    let text = op.string(0)?;
    let url = if op.value(1).is_undefined() {
        Url::parse(&text)
    } else {
        Url::parse(&op.string(1)?).and_then(|base| base.join(&text))
    };
    url.map_or(NOTHING, |url| parts(op, &url))
}

fn change(op: &mut Op) -> JsResult<JsValue> {
    let Ok(mut url) = Url::parse(&op.string(0)?) else { return NOTHING };
    let value = op.string(2)?;
    // The standard ignores a value that does not fit.
    match op.string(1)?.as_str() {
        "protocol" => quirks::set_protocol(&mut url, &value).unwrap_or_default(),
        "username" => quirks::set_username(&mut url, &value).unwrap_or_default(),
        "password" => quirks::set_password(&mut url, &value).unwrap_or_default(),
        "host" => quirks::set_host(&mut url, &value).unwrap_or_default(),
        "hostname" => quirks::set_hostname(&mut url, &value).unwrap_or_default(),
        "port" => quirks::set_port(&mut url, &value).unwrap_or_default(),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => return NOTHING,
    }
    parts(op, &url)
}

fn parse_query(op: &mut Op) -> JsResult<JsValue> {
    let query = op.string(0)?;
    op.give_json(&json!(form_urlencoded::parse(query.as_bytes()).collect::<Vec<_>>()))
}

fn format_query(op: &mut Op) -> JsResult<JsValue> {
    let pairs: Vec<(String, String)> = op.parsed(0)?;
    op.give_text(&form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}
