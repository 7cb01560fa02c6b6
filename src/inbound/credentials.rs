//! A request's headers and query without their credentials, as rules and the store get them.

use http::HeaderMap;
use serde_json::{Map, Value};

use super::{Verifier, body};
use crate::event::{Selection, is_credential, may_be_credential};
use crate::pattern;

const MASK: &str = "[secret]";

pub fn safe_headers(
    headers: &HeaderMap,
    verifier: Option<&Verifier>,
    selection: Option<&Selection>,
) -> Map<String, Value> {
    let mut safe = Map::with_capacity(headers.keys_len());
    for name in headers.keys().map(http::HeaderName::as_str) {
        if is_credential(name) || verifier.is_some_and(|verifier| verifier.credential_headers().any(|own| own == name))
        {
            continue;
        }
        let values: Vec<_> =
            headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        let value = if is_masked(name, selection) { MASK.into() } else { mask_parameters(values.join(", ")) };
        safe.insert(name.to_owned(), value.into());
    }
    safe
}

pub fn safe_query(query: &str, selection: Option<&Selection>) -> Map<String, Value> {
    let mut fields = body::query_fields(query.as_bytes());
    fields.retain(|name, value| {
        let name = name.to_lowercase();
        if is_masked(&name, selection) {
            *value = MASK.into();
        }
        !is_credential(&name)
    });
    fields
}

/// The name stays, so that the history shows what a rule could ask for.
fn is_masked(name: &str, selection: Option<&Selection>) -> bool {
    may_be_credential(name) && !selection.is_some_and(|selection| selection.has_name(name))
}

/// A proxy may repeat the URL in a header, query and all.
fn mask_parameters(value: String) -> String {
    if !value.contains('=') {
        return value;
    }
    let mask = |pair: &regex::Captures| {
        let name: String = form_urlencoded::parse(pair[2].as_bytes()).map(|(name, _)| name.to_lowercase()).collect();
        if is_credential(&name) || may_be_credential(&name) {
            format!("{}{}={MASK}", &pair[1], &pair[2])
        } else {
            pair[0].to_owned()
        }
    };
    let value = pattern!(r"(^|[?&])([^?&=\s]+)=[^?&\s]*").replace_all(&value, mask);
    pattern!(r"token=[^&\s]*").replace_all(&value, format!("token={MASK}")).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_doubtful_parameter_is_masked_unless_a_rule_names_it() {
        let mut selection = Selection::default();
        selection.add_name("issueKey");
        let query = safe_query("key=a&accessKey=b&sig=c&token=d&issueKey=e&author=f&keyword=g", Some(&selection));
        let wanted =
            json!({ "key": MASK, "accessKey": MASK, "sig": MASK, "issueKey": "e", "author": "f", "keyword": "g" });
        assert_eq!(Value::from(query), wanted);
    }

    #[test]
    fn a_url_in_a_header_loses_its_credentials() {
        assert_eq!(
            mask_parameters("/in?%6Bey=a&page=2&api_key=b".into()),
            "/in?%6Bey=[secret]&page=2&api_key=[secret]"
        );
        assert_eq!(mask_parameters("text/plain; charset=utf-8".into()), "text/plain; charset=utf-8");
    }
}
