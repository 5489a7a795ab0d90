//! Holds every function against real Helm, which has Go's templates and Sprig.

use std::fs;
use std::process::{Command, Output};

use super::{data, render};

const PRELUDE: &str = r#"{{ define "show" }}({{ . }}){{ end }}"#;
const VERSIONS: &str = "0.0.0 0.0.3 0.0.4 0.2.3 0.3.0 1.0.0 1.2.0-0 1.2.0 1.2.3-alpha 1.2.3-alpha.2 1.2.3-alpha.10 \
    1.2.3-1 1.2.3 v1.2.4+k3s1 1.2.5-gke.1 1.3 2.0.0-rc.1 2 2.3.9 3.0.0";
const BOUNDS: &str =
    "* 0 0.0 0.0.0 0.0.3 0.2 1 1.x 1.2 v1.2.X 1.*.3 1.2.3 1-0 1.2-0 1.2.3-alpha.2 1.2.3+b *-0";
const COMPOUNDS: [&str; 9] = [
    "1.2 - 2.3",
    "1.0.0-0 - 2",
    ">= 1.2, < 2",
    ">1 <3 != 2.0.0",
    ">=1.2-0 <2",
    "<1 || >=2.0.0-0",
    " ^1.2||0.2 ",
    "3 || 0.2 - 0.3",
    "1 - 2, !=1.2",
];

fn cases(failing: bool) -> Vec<String> {
    let lines = include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let chosen =
        lines.filter(|line| line.starts_with('!') == failing).map(|line| line.trim_start_matches("! "));
    chosen.map(|line| if line.contains("{{") { line.into() } else { format!("{{{{ {line} }}}}") }).collect()
}

fn constraint_cases() -> impl Iterator<Item = String> {
    let operators = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^"].into_iter();
    let simple =
        operators.flat_map(|operator| BOUNDS.split(' ').map(move |bound| format!("{operator}{bound}")));
    simple.chain(COMPOUNDS.map(String::from)).map(|constraint| {
        let test = format!("{{{{ if semverCompare {constraint:?} . }}}}{{{{ . }}}} {{{{ end }}}}");
        format!("{{{{ range splitList ` ` {VERSIONS:?} }}}}{test}{{{{ end }}}}")
    })
}

fn ours(case: &str) -> Result<String, crate::Error> {
    render(&format!("{PRELUDE}{case}").replace("{{", "${").replace("}}", "}"))
}

/// Prints each result on a line of its own, in base 64.
fn helm(cases: &[String]) -> Output {
    let chart = tempfile::tempdir().unwrap();
    let mut text = String::from(PRELUDE);
    for (at, case) in cases.iter().enumerate() {
        text += &format!("{{{{ define `{at}` }}}}{case}{{{{ end }}}}\n");
        text += &format!("# ={{{{ include `{at}` (toJson .Values | mustFromJson) | b64enc }}}}\n");
    }
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("templates/cases.yaml"), text).unwrap();
    fs::write(chart.path().join("values.yaml"), data().to_string()).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: oracle, version: 1.0.0}").unwrap();
    Command::new("helm").arg("template").arg(chart.path()).output().expect("this test needs helm on the PATH")
}

#[test]
fn results_equal_helms() {
    let cases: Vec<_> = cases(false).into_iter().chain(constraint_cases()).collect();
    let output = helm(&cases);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();
    let results: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix("# =")).collect();
    assert_eq!(results.len(), cases.len());
    let mut differences = String::new();
    for (case, result) in cases.iter().zip(results) {
        let theirs = Ok(String::from_utf8(data_encoding::BASE64.decode(result.as_bytes()).unwrap()).unwrap());
        if ours(case) != theirs {
            differences += &format!("{case}\n  helm: {theirs:?}\n  ours: {:?}\n", ours(case));
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn what_fails_in_helm_fails_here() {
    for case in cases(true) {
        let output = helm(std::slice::from_ref(&case));
        assert!(String::from_utf8_lossy(&output.stderr).contains("cases.yaml"), "helm accepts {case}");
        assert!(ours(&case).is_err_and(|error| !error.to_string().contains("internal")), "{case}");
    }
}

#[test]
fn no_piece_of_a_case_causes_a_panic() {
    for case in cases(false) {
        for (start, end) in (0..case.len()).filter_map(|at| case.split_at_checked(at)) {
            let _ = (ours(&format!("{start}}}}}")), ours(&format!("{{{{{end}")));
        }
    }
}

#[test]
fn every_function_has_a_case() {
    let text = cases(false).concat();
    let called = |name: &String| {
        ["(", "{{ ", "| ", ":= "]
            .iter()
            .any(|before| [" ", ")"].iter().any(|after| text.contains(&format!("{before}{name}{after}"))))
    };
    assert_eq!(crate::functions::names().filter(|name| !called(name)).collect::<Vec<_>>(), [""; 0]);
}
