//! Templates that would take the server's memory, stack or time.

use super::render;
use crate::{Error, MAX_ELSE_IFS};

fn assert_limit(text: &str, wanted: &str) {
    let result = render(text).map(|output| output.len());
    assert!(matches!(&result, Err(Error::Limit(m)) if m.contains(wanted)), "{text:.200}: {result:?}");
}

#[test]
fn large_values_are_refused() {
    for action in [
        "repeat 9223372036854775807 `ab`",
        "until 9223372036854775807",
        "untilStep 0 9999999999 1",
        "seq 9999999999",
        "indent 9999999999 `a`",
        "nindent 100000 (repeat 100000 \"\\n\")",
        "replace `` $s $s",
        "join $s (until 100000)",
        "splitList `` $s",
        "split `` $s",
        "printf (repeat 100000 `%[1]s`) $s",
        "regexReplaceAll `.+` (repeat 10000 `a`) (repeat 100000 `$0`)",
        "regexReplaceAllLiteral `` (repeat 100 `a`) $s",
        "fromJson (printf `[%s0]` (repeat 1000000 `0,`))",
    ] {
        assert_limit(&format!("${{ $s := repeat 1000000 `a` }}${{ $_ := {action} }}"), "bytes in one value");
    }
}

#[test]
fn doubling_is_stopped() {
    let twice = ["printf `%s%s`", "print", "println", "cat", "list", "quote", "html", "js", "urlquery"];
    let others = ["dict `a` $v `b` $v", "toJson $v", "b64enc $v"].map(String::from);
    for step in twice.map(|function| format!("{function} $v $v")).into_iter().chain(others) {
        assert_limit(
            &format!("${{ $v := `a` }}${{ range 99 }}${{ $v = {step} }}${{ end }}"),
            "bytes in one value",
        );
    }
}

#[test]
fn long_work_is_stopped() {
    for (text, wanted) in [
        ("${ range 9999999999 }${ end }", "loop rounds"),
        ("${ range 999 }${ range 999 }${ end }${ end }", "loop rounds"),
        (
            "${ define `f` }${ if . }${ range 2 }${ template `f` sub $ 1 }${ end }${ end }${ end }${ template `f` 40 }",
            "loop rounds",
        ),
        ("${ define `f` }${ template `f` }${ end }${ template `f` }", "nest too deeply"),
        ("${ $v := 1 }${ range 999 }${ $v = list $v }${ end }", "levels"),
        ("${ $s := repeat 99999 `a` }${ range 99 }${ $s }${ end }", "output"),
        ("${ $s := repeat 999999 `a` }${ range 999 }${ if eq $s $s }${ end }${ end }", "of work"),
        ("${ regexMatch `(a*){500}b` (repeat 999999 `a`) }", "of work"),
        ("${ regexMatch `((a{999}){999}){999}` `a` }", "too large"),
        ("${ regexMatch (repeat 9999 `a`) `a` }", "in a pattern"),
        ("${ printf (repeat 99999 `%.0[1]s`) (repeat 999999 `a`) }", "of work"),
        ("${ regexMatch `(?:(?:(?:){999}){999}){999}` `a` }", "too large"),
        ("${ printf `%999999999d` 1 }", "width"),
        (&format!("${{ range 99999 }}{}${{ end }}", "${ $x := 1 }".repeat(999)), "of work"),
    ] {
        assert_limit(text, wanted);
    }
}

#[test]
fn deep_templates_do_not_overflow_the_stack() {
    let chain = |length| format!("${{ if 0 }}{}${{ end }}", "${ else if 0 }".repeat(length));
    assert_limit(&chain(100_000), "else if");
    assert_limit(&chain(MAX_ELSE_IFS), "nest too deeply");
    assert!(render(&format!("${{ {}1 }}", "(".repeat(100_000))).is_err());
    let deep = format!("{}1{}", "(set $d `k` ".repeat(95), ").k".repeat(95));
    let body =
        format!("${{ $d := dict `k` 1 }}${{ if eq . 198 }}${{ {deep} }}${{ end }}${{ template `f` add1 . }}");
    assert!(render(&format!("${{ define `f` }}{body}${{ end }}${{ template `f` 0 }}")).is_err());
}

#[test]
fn large_but_sane_work_is_allowed() {
    let text = "${ $d := dict }${ range until 1000 }${ $_ := set $d (print `key` .) . }${ end }\
        ${ range $key, $_ := $d }${ get $d $key | add1 | toString | regexFind `^1000$` }${ end }";
    assert_eq!(render(text).unwrap(), "1000");
}
