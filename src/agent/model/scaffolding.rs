//! What a model writes around its answer. Small ones echo the fence, think aloud, and run out of tokens in a thought.

use crate::pattern;

/// The answer alone. A tag in code, in a form's answer or between the words of a sentence is only talked about.
pub fn remove(reply: &str) -> String {
    let reply = pattern!(r"<<<(END_)?EXTERNAL_UNTRUSTED_CONTENT[^>]*>>>\n?").replace_all(reply, "");
    if crate::event::json::parse::<serde_json::Map<_, _>>(&*reply).is_ok() {
        return reply.trim().to_owned();
    }
    let (mut kept, mut done) = (String::new(), 0);
    let (mut is_thinking, mut has_final) = (false, false);
    let last_end = reply.rfind("</th");
    for found in pattern!(r"(?s)```.*?```|`[^`\n]*`|<(/?)((?i:think|thinking|thought)|final)>").captures_iter(&reply) {
        let (Some(tag), Some(name)) = (found.get(0), found.get(2)) else { continue };
        let (before, after) = (&reply[done..tag.start()], &reply[tag.end()..]);
        let line = before.trim_end_matches(' ');
        let starts_line = line.is_empty() || line.ends_with('\n');
        let is_word = before.ends_with(' ') && after.starts_with([' ', '.', ',']);
        match (&found[1], name.as_str()) {
            (_, "final") if is_thinking => continue,
            ("", "final") if starts_line || !is_word && reply.trim_end().ends_with("</final>") => {
                kept = if std::mem::replace(&mut has_final, true) { kept + "\n" } else { String::new() };
            }
            ("/", "final") if has_final => kept += before,
            (_, "final") => continue,
            ("", _) if !is_thinking && (starts_line || !is_word && last_end > Some(tag.start())) => {
                (kept, is_thinking) = (kept + before, true);
            }
            // A chat template may have opened the thought.
            ("/", _) if is_thinking || done == 0 && !is_word => is_thinking = false,
            _ => continue,
        }
        done = tag.end();
    }
    (kept + if is_thinking { "" } else { &reply[done..] }).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thoughts_are_removed() {
        for reply in [
            "<think>Hm.</think>\nDone.",
            "<thinking>Hm, `a`.</thinking> Done.",
            "Hm.\n</think>\n\nDone.",
            "<think>Hm. <final>No.</think><final>Done.</final>",
            "Let me see. <final>Done.</final>",
            "Done.\n<thought>Hm, and",
        ] {
            assert_eq!(remove(reply), "Done.", "{reply}");
        }
        assert_eq!(remove("<final>a</final><final>b</final>"), "a\nb");
    }

    #[test]
    fn a_tag_that_is_talked_about_stays() {
        for reply in [
            "Strip `<think>x</think>`, then `<final>`.",
            r#"{"a": "x</think>y"}"#,
            "Use a <think> tag and a </think> tag.",
            "It prints </think> in the output.",
            "Fix:\n```xml\n<final>true</final>\n```\nThen redeploy.",
            "It adds a <final> element and a </final> close. It failed.",
        ] {
            assert_eq!(remove(reply), reply);
        }
    }
}
