//! What is refused, and in which words.

use super::render;
use crate::{Data, Error, Template};

#[test]
fn mistakes_are_found_without_data() {
    for (text, wanted_line, wanted) in [
        ("a\n${ if false }${ nosuch 1 }${ end }", 2, "\"nosuch\" is unknown"),
        ("${ define `x` }\n\n${ print (nosuch).a }${ end }", 3, "\"nosuch\""),
        ("${HOME}", 1, "write ${`${HOME}`} or set helm.disablePreProcess"),
        ("${ randAlpha 3 }", 1, "the same each time"),
        ("${ now | date `x` }", 1, "the same each time"),
        ("${ env `A` }", 1, "upstream's host"),
        ("${ toYaml . }", 1, "use toJson"),
        ("${ include `x` . }", 1, "as under Fleet"),
        ("${ $_ := set .map `k` 1 }", 1, "plain variable"),
        ("${ $d := dict }${ $_ := merge $d.sub .map }", 1, "plain variable"),
        ("${ $_ := unset (get . `map`) `a` }", 1, "plain variable"),
        ("${ if 1 }${ $x := 1 }${ end }${ $x }", 1, "undefined variable $x"),
        ("a\n${ if 1 }\nb", 2, "`end` is missing"),
        ("a\nb\n${ end }c", 3, "belongs to no block"),
        ("a${ else }b", 1, "belongs to no block"),
        ("${ define `x` }a", 1, "`end` is missing"),
        ("${ define `x` }a${ end }${ define `x` }b${ end }", 1, "defined twice"),
        ("\n${ .a", 2, "unclosed"),
    ] {
        let Err(Error::Syntax { line, message }) = Template::parse(text) else { panic!("{text}") };
        assert!(line == wanted_line && message.contains(wanted), "{text}: {line}: {message}");
    }
}

#[test]
fn the_advised_literal_works() {
    assert_eq!(render("${`${HOME}`} $HOME {{ a }} $").unwrap(), "${HOME} $HOME {{ a }} $");
}

#[test]
fn failures_name_the_key_or_function_and_quote_no_data() {
    for (text, wanted) in [
        ("${ .map.sub.no.more }", ".map.sub.no is not set"),
        ("${ $m := .map }${ $m.no }", "$m.no is not set"),
        ("${ (index . `no`).a }", "(...).a is not set: its parent is nil, not a map"),
        ("${ repeat .s .s }", "repeat: argument 1 must be an int, not string"),
        ("${ mustFirst }", "mustFirst: takes 1 arguments, not 0"),
        ("${ len .big }", "len: argument 1 must be a string, list or dict, not float64"),
        ("${ index .list (int .big) }", "index: out of range"),
        ("${ range $i, $v := int .big }${ end }", "a range over a number takes one variable"),
        ("${ semver .s }", "semver: invalid version"),
        ("${ b64dec .s }", "b64dec: the text is not validly encoded"),
        ("${ trunc 1 `é` }", "trunc: the cut is out of range or inside a character"),
        ("${ fail .s }", "fail: secret"),
    ] {
        assert_eq!(render(text), Err(Error::Failed(wanted.into())));
    }
}

#[test]
fn a_change_is_never_lost_silently() {
    for text in [
        "${ $d := .map }${ $_ := set $d `k` 1 }${ .map.a }",
        "${ $a := dict }${ $b := $a }${ $_ := set $a `k` 1 }${ if $b }${ end }",
        "${ $l := list (dict) }${ range $d := $l }${ $_ := set $d `k` 1 }${ end }${ $l }",
        "${ $x := set .map.sub `k` 1 }${ index . `map` `sub` `k` }",
        "${ $x := merge (dict) .map (dict `sub` (dict `k` 1)) }${ toJson . }",
        "${ define `f` }${ $d := . }${ $_ := unset $d `a` }${ end }${ template `f` .map }${ .map }",
    ] {
        assert!(matches!(render(text), Err(Error::Failed(m)) if m.contains("another name")), "{text}");
    }
}

#[test]
fn renders_share_nothing() {
    let template =
        Template::parse("${ $d := . }${ $_ := set $d `k` 1 }${ range 60000 }${ end }${ $d }").unwrap();
    let data = Data::from(&serde_json::json!({}));
    let twice = || (0..2).for_each(|_| assert_eq!(template.render(&data).unwrap(), "map[k:1]"));
    std::thread::scope(|scope| [scope.spawn(twice), scope.spawn(twice)].map(|thread| thread.join().unwrap()));
}

#[test]
fn no_function_panics_on_awkward_arguments() {
    let values = [
        "nil",
        "0",
        "(add1 9223372036854775807)",
        "9223372036854775807",
        "1e308",
        "`é%`",
        "``",
        ".list",
        ".map",
    ];
    for name in crate::functions::names() {
        for (x, y) in values.iter().flat_map(|x| values.map(|y| (x, y))) {
            for args in [x.to_string(), format!("{x} {y}"), format!("{x} {y} {y}"), format!("{x} {y} {x}")] {
                let Err(error) = render(&format!("${{ {name} {args} }}")) else { continue };
                assert!(!error.to_string().contains("internal"), "{name} {args}");
            }
        }
    }
}
