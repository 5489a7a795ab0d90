//! Cuts a chart's error down to the words that cannot have come from the cluster.
//!
//! Helm does not say what `lookup` read, and a chart can rework a value in any way before it quotes it.
//! So a word stays only if the bundle has it too, or if it is one of those that Helm's messages are made of.

/// The words of errors from Helm, Go's templates and YAML, and of the API server's refusals.
const VOCABULARY: &str = "a allowed an and api args arguments at be block bool bound build but call calling \
    can can't cannot character closed cluster context converting could decode defined did does end entry error \
    evaluate evaluating executing execution expected failed field find float64 for forbidden found from \
    function get give got group has helm in include incompatible index int int64 interface into invalid is \
    iterate json key kind kustomize line list lookup map mapping missing namespace nil no node non-function \
    not number object of on or out over parse pointer quoted range resource scalar scope secrets sequence \
    server slice start stream string template that the this to token tpl type types unable unexpected \
    unmarshal untyped user value values want while with wrong yaml";

const HIDDEN: &str = "(hidden)";

/// `known` is all that the chart was given: its files, its values and its names.
pub fn only_known_words(message: &str, known: &[&str]) -> String {
    let mut shown = String::new();
    for part in message.split_inclusive(char::is_whitespace) {
        let token = part.trim_end();
        let word = token.trim_matches(|c| "\"'`()[]{}<>,.:;".contains(c));
        let is_safe = VOCABULARY.split(' ').any(|own| own.eq_ignore_ascii_case(word))
            || is_position(word, known)
            || shown.ends_with("line ") && word.bytes().all(|byte| byte.is_ascii_digit())
            || known.iter().any(|text| has_word(text, word));

        shown += if is_safe { token } else { HIDDEN };
        shown += &part[token.len()..];
    }
    shown
}

/// Such as `app/templates/all.yaml:3:14`. Helm puts the chart's name before a file's.
fn is_position(word: &str, known: &[&str]) -> bool {
    let path = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
    path.contains("templates/") && path.split('/').all(|part| known.iter().any(|text| has_word(text, part)))
}

fn has_word(text: &str, word: &str) -> bool {
    word.is_empty()
        || text.match_indices(word).any(|(start, _)| {
            let before = text[..start].chars().next_back();
            let after = text[start + word.len()..].chars().next();
            !before.into_iter().chain(after).any(char::is_alphanumeric)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_chart_was_not_given_is_hidden_however_it_is_reworked() {
        let template =
            r#"{{ $found := lookup "v1" "Secret" "vault" "db" }}{{ fail "weak password: 10000" }}"#;
        let known = ["app", "templates/all.yaml", template];
        let shown = |message: &str| only_known_words(message, &known);

        for same in [
            "helm: execution error at (app/templates/all.yaml:1:70): weak password",
            "YAML parse error on app/templates/all.yaml: yaml: line 12: did not find expected key",
            "executing \"app/templates/all.yaml\" at <$found>:\n  nil pointer evaluating interface {}",
        ] {
            assert_eq!(shown(same), same);
        }
        for value in
            ["hunter2", "HUNTER2", "\"aHVudGVyMg==\"", "vault-password", "1000", "map[key:abc]", "#!?"]
        {
            assert_eq!(shown(&format!("weak password: {value} in db")), "weak password: (hidden) in db");
        }
    }
}
