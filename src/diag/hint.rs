const MAX_LISTED: usize = 16;

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-', ':'], "");
    let name = plain(name);
    let length = name.chars().count();
    let tolerance = if length < 3 { 0 } else { (length / 3).min(3) };
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&name, &plain(candidate)), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let candidates: indexmap::IndexSet<&str> = candidates.into_iter().collect();
    if let Some(meant) = nearest(name, candidates.iter().copied()) {
        return Some(format!("did you mean `{meant}`?"));
    }
    let listed: Vec<String> = candidates.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
    let more = if candidates.len() > MAX_LISTED { ", ..." } else { "" };
    (!listed.is_empty()).then(|| format!("expected one of {}{more}", listed.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_near() {
        for (name, meant) in [("sned", Some("send")), ("session_key", Some("sessionKey")), ("ti", None), ("post", None)]
        {
            assert_eq!(nearest(name, ["send", "sessionKey", "to"]), meant, "{name}");
        }
    }

    #[test]
    fn with_no_near_name_the_candidates_are_listed() {
        assert_eq!(did_you_mean("x", ["send", "to"]).unwrap(), "expected one of `send`, `to`");
        assert_eq!(did_you_mean("x", []), None);
    }
}
