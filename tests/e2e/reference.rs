//! The command reference, which is made from the programs' own help, and their shell completions.

use crate::fixture::*;

fn help(words: &[&str]) -> String {
    run(command(words[0]).unwrap().args(&words[1..]).arg("-h"), "").unwrap().ok().unwrap()
}

/// The entries of one list, each as its name and its text.
fn entries(list: &str) -> Vec<(String, String)> {
    let mut entries = Vec::<(String, String)>::new();
    for line in list.lines().skip(1) {
        let (name, text) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
        match entries.last_mut() {
            Some((_, last)) if line.starts_with("        ") => *last += line.trim(),
            _ => entries.push((name.into(), text.trim().into())),
        }
    }
    entries.retain(|(name, _)| !["help", "-h, --help", "-V, --version"].contains(&name.as_str()));
    entries
}

fn document(words: &[&str], page: &mut String) {
    let (help, mut rows, mut commands) = (help(words), String::new(), Vec::new());
    *page += &format!("\n{} {}\n", if words.len() == 1 { "##" } else { "###" }, words.join(" "));
    for block in help.trim().split("\n\n") {
        match block.lines().next().unwrap() {
            "Commands:" => commands = entries(block),
            // They are the same for all, and the page's head has them.
            "Upstream:" => {}
            title if title.ends_with(':') => {
                for (name, text) in entries(block) {
                    let text =
                        text.replace("=]", "]").replace('|', "\\|").replace('[', "(").replace(']', ")");
                    rows += &format!("| `{name}` | {text} |\n");
                }
            }
            usage if usage.starts_with("Usage: ") => {
                *page += &format!("\n```\n{}\n```\n", squeezed(&block.replace("Usage: ", "")))
            }
            _ => *page += &format!("\n{}.\n", block.trim_end_matches('.')),
        }
    }
    if !rows.is_empty() {
        *page += &format!("\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    commands.iter().for_each(|(name, _)| document(&[words, &[name]].concat(), page));
}

/// `cargo xtask generate` sets the variable, which makes this test write the file.
#[test]
fn generated_reference_is_current() {
    let mut page = "# Command reference\n\n`cargo xtask generate` writes this from the programs' `--help`. [Commands](commands.md) says how they behave.\n\nThose that call the upstream also take these:\n\n| Argument | Meaning |\n|---|---|\n".to_owned();
    for (name, text) in entries(
        help(&["pinnace", "status"]).split("\n\n").find(|block| block.starts_with("Upstream:")).unwrap(),
    ) {
        page += &format!("| `{name}` | {} |\n", text.replace('[', "(").replace(']', ")"));
    }
    ["pinnace", "pinnace-agent", "pinnace-sim"]
        .into_iter()
        .for_each(|program| document(&[program], &mut page));
    let path = repository().join("docs/reference.md");
    if std::env::var_os("PINNACE_GENERATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(&path).unwrap() == page, "{path:?} is stale; run `cargo xtask generate`");
    assert_has(&page, &["### pinnace access create", "`--removal-limit <N>`"]);
}

#[test]
fn bash_completes_commands_flags_and_values() {
    for (name, line, expected) in [
        ("pinnace", "ex", "explain"),
        ("pinnace", "status --wa", "--watch"),
        ("pinnace", "diff -o j", "json"),
        ("pinnace-agent", "status --boot", "--bootstrap"),
    ] {
        let script = run(command(name).unwrap().args(["completion", "bash"]), "").unwrap().ok().unwrap();
        let ask = format!(
            "COMP_WORDS=({name} {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); own=$(complete -p {name}); own=${{own#*-F }}\n\
             ${{own%% *}} {name} \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        assert_eq!(
            run(&mut system_command("bash").unwrap(), &(script + &ask)).unwrap().ok().unwrap().trim(),
            expected
        );
    }
}
