//! Fills a cluster's facts into the Helm values: `global.fleet.clusterLabels.*`, then `${ }` templates.

mod numbers;
mod output;
mod quoted;

use pinnace_crds::{AnyObject, Cluster, DeploymentOptions, ObjectMeta, StringMap, labels};
use pinnace_render::ciphertext;
use pinnace_template::{Data, Template};
use serde_json::{Map, Value, json};

use self::output::Output;
use self::quoted::Quoted;
pub(crate) use self::quoted::{keep_quotes, keep_quotes_in_fleet_file, without_marks};
use crate::wiring::LocalImports;

const LABEL_PREFIX: &str = "global.fleet.clusterLabels.";

pub struct ClusterFacts<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub labels: &'a StringMap,
    pub annotations: &'a StringMap,
    pub values: &'a AnyObject,
}

impl<'a> From<&'a Cluster> for ClusterFacts<'a> {
    fn from(Cluster { metadata, spec, .. }: &'a Cluster) -> Self {
        let ObjectMeta { name, namespace, labels, annotations, .. } = metadata;
        Self { name, namespace, labels, annotations, values: &spec.template_values }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {cause}{}", hint(.cause))]
pub struct ValuesError {
    place: String,
    cause: pinnace_template::Error,
}

fn hint(cause: &pinnace_template::Error) -> &'static str {
    match cause.to_string() {
        message if message.ends_with(" is not set") => "; for a key that may be missing, use get",
        message if ["'-'", "'/'"].iter().any(|odd| message.ends_with(odd)) => {
            r#"; for a key with that in it, write get .ClusterLabels "the-key""#
        }
        _ => "",
    }
}

impl ValuesError {
    fn new(place: &str, message: impl ToString) -> Self {
        Self { place: place.into(), cause: pinnace_template::Error::Failed(message.to_string()) }
    }
}

/// Merged options, with their templates parsed once for all the clusters that get them.
pub struct Recipe {
    /// Without any values.
    options: DeploymentOptions,
    /// With placeholders for the quoted templates.
    values: Value,
    names_labels: bool,
    imports: LocalImports,
    /// All of the values as one template, if they have any `${`.
    whole: Result<Option<Template>, ValuesError>,
    quoted: Result<Quoted, ValuesError>,
    keyed: Result<Vec<Keyed>, ValuesError>,
}

/// An entry of `templateValues`.
struct Keyed {
    key: String,
    template: Template,
    is_quoted: bool,
}

impl Keyed {
    fn parse((key, text): (String, String)) -> Result<Self, ValuesError> {
        match Template::parse(&text) {
            Ok(template) => Ok(Self { key, template, is_quoted: quoted::is_marked(&text) }),
            Err(cause) => Err(ValuesError { place: format!("helm.templateValues.{key}"), cause }),
        }
    }

    /// The output is YAML, but in quotes a label does not turn into a number, a boolean or nothing.
    fn run(&self, data: &Data, cost: &mut usize) -> Result<Value, ValuesError> {
        let place = format!("helm.templateValues.{}", self.key);
        let output = Output::of(&self.template, data, cost, &place)?;

        let is_retyped = || {
            let read = pinnace_yaml::read_one(output.text.as_bytes());
            matches!(read, Ok((Value::Null | Value::Bool(_) | Value::Number(_), _)))
        };
        if self.is_quoted && quoted::is_text(&output.text, &output.trace) && is_retyped() {
            output.into_text()
        } else {
            output.into_yaml()
        }
    }
}

impl Recipe {
    pub fn new(mut options: DeploymentOptions) -> Self {
        let mut values = Value::Object(std::mem::take(&mut options.helm.values).0);
        let keyed = std::mem::take(&mut options.helm.template_values);

        let is_enabled = options.helm.disable_pre_process != Some(true);
        if !is_enabled {
            quoted::unmark(&mut values);
        }
        let quoted = if is_enabled { Quoted::take_from(&mut values) } else { Ok(Quoted::default()) };

        Self {
            names_labels: fill_labels(&mut values.clone(), &StringMap::new()),
            imports: LocalImports::new(&options.imports),
            whole: if is_enabled { parse_whole(&values) } else { Ok(None) },
            quoted,
            keyed: keyed.into_iter().filter(|_| is_enabled).map(Keyed::parse).collect(),
            options,
            values,
        }
    }

    /// Whether clusters can differ in what they get.
    pub fn varies(&self) -> bool {
        let mut sources = self.options.imports.iter().flat_map(|import| &import.from);
        self.names_labels
            || sources.any(|from| !from.template_value.is_empty())
            || !self.quoted.as_ref().is_ok_and(Quoted::is_empty)
            || !matches!((&self.whole, self.keyed.as_deref()), (Ok(None), Ok([])))
    }

    /// What is wrong whatever the cluster.
    pub fn flaw(&self) -> Option<&ValuesError> {
        self.whole.as_ref().err().or(self.quoted.as_ref().err()).or(self.keyed.as_ref().err())
    }

    pub fn without_values(&self) -> DeploymentOptions {
        self.options.clone()
    }

    /// The templates' work, in bytes, is added to `cost`.
    pub fn options_for(
        &self,
        cluster: &ClusterFacts<'_>,
        cost: &mut usize,
    ) -> Result<DeploymentOptions, ValuesError> {
        let whole = self.whole.as_ref().map_err(Clone::clone)?;
        let quoted = self.quoted.as_ref().map_err(Clone::clone)?;
        let keyed = self.keyed.as_ref().map_err(Clone::clone)?;

        let mut labels = cluster.labels.clone();
        let mut annotations = cluster.annotations.clone();
        labels.retain(|key, _| {
            !labels::is_internal(key)
                || key.starts_with("fleet.cattle.io/")
                || key.starts_with("management.cattle.io/")
        });
        annotations.retain(|key, _| !labels::is_internal(key));
        let data = Data::from(&json!({
            "ClusterName": cluster.name, "ClusterNamespace": cluster.namespace,
            "ClusterLabels": labels, "ClusterAnnotations": annotations, "ClusterValues": cluster.values,
        }));

        let (mut values, mut own) = (self.values.clone(), None);
        if self.names_labels && fill_labels(&mut values, &labels) && whole.is_some() {
            own = parse_whole(&values)?;
        }
        if let Some(template) = own.as_ref().or(whole.as_ref()) {
            let output = Output::of(template, &data, cost, "helm.values");
            values = output.map_err(|error| locate(&values, error.cause))?.into_yaml()?;
        }
        quoted.fill(&mut values, &data, cost)?;

        let mut values = match values {
            Value::Object(values) => values,
            Value::Null => Map::new(),
            _ => return Err(ValuesError::new("helm.values", "the template's output is not a map")),
        };
        for entry in keyed {
            values.insert(entry.key.clone(), entry.run(&data, cost)?);
        }
        refuse_ciphertext(&values)?;

        let mut options = self.options.clone();
        options.helm.values = AnyObject(values);
        let filled = self.imports.fill(&mut options.imports, cluster.values);
        filled.map_err(|(name, why)| ValuesError::new(&format!("import {name}"), why))?;
        Ok(options)
    }
}

/// Returns whether any value named a label. A bare string in a list does not count.
fn fill_labels(value: &mut Value, labels: &StringMap) -> bool {
    let fill = |child: &mut Value| match child.as_str().and_then(|text| text.strip_prefix(LABEL_PREFIX)) {
        Some(key) => {
            *child = labels.get(key).cloned().unwrap_or_default().into();
            true
        }
        None => fill_labels(child, labels),
    };
    match value {
        Value::Object(map) => map.values_mut().map(fill).fold(false, |any, filled| any | filled),
        Value::Array(items) => items.iter_mut().fold(false, |any, item| any | fill_labels(item, labels)),
        _ => false,
    }
}

fn parse_whole(values: &Value) -> Result<Option<Template>, ValuesError> {
    let text = pinnace_yaml::write_template(values);
    text.contains("${").then(|| Template::parse(&text).map_err(|cause| locate(values, cause))).transpose()
}

/// Names the key at fault. An error in running has no line, but one about a missing key starts with its path.
fn locate(values: &Value, cause: pinnace_template::Error) -> ValuesError {
    let (text, message) = (pinnace_yaml::write_template(values), cause.to_string());
    let line = match (&cause, message.split_once(" is not set")) {
        (pinnace_template::Error::Syntax { line, .. }, _) => *line,
        (_, Some((path, _))) => {
            (1..).zip(text.lines()).find(|(_, line)| line.contains(path)).map_or(0, |(at, _)| at)
        }
        _ => 0,
    };
    let lines = pinnace_yaml::read_one(text.as_bytes()).map(|(_, lines)| lines).unwrap_or_default();
    let key = lines.into_iter().filter(|(_, at)| *at <= line).max_by_key(|(_, at)| *at);
    ValuesError { place: key.map_or("helm.values".into(), |(key, _)| format!("helm.values.{key}")), cause }
}

fn refuse_ciphertext(values: &Map<String, Value>) -> Result<(), ValuesError> {
    for (key, value) in values {
        if let Some(path) = ciphertext::find(value) {
            let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
            let why = format!("the value is encrypted; {}", ciphertext::REMEDY);
            return Err(ValuesError::new(&format!("helm.values.{key}{dot}{path}"), why));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;

    fn values(helm: Value) -> Result<Value, String> {
        let labels = json!({"n": "3", "env": "prod", "x.cattle.io/own": "1", labels::DISPLAY_NAME: "oslo"});
        let cluster = ClusterFacts {
            name: "c1",
            namespace: "fleet",
            labels: &from_value(labels).unwrap(),
            annotations: &from_value(json!({"note": "a", "fleet.cattle.io/x": "b"})).unwrap(),
            values: &from_value(json!({
                "zones": ["a", "b"], "size": 2, "serial": 12345678, "store": "0012", "version": "1.10",
                "country": "no", "title": "Ann's: shop #12", "password": "open #sesame",
            }))
            .unwrap(),
        };
        let options = Recipe::new(from_value(json!({"helm": helm})).unwrap()).options_for(&cluster, &mut 0);
        options.map(|options| options.helm.values.0.into()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_template_is_filled_into_the_yaml_text_and_so_gets_a_new_type() {
        for (template, expected) in [
            ("${ .ClusterLabels.n }", json!(3)),
            ("${ .ClusterLabels.n | quote }", json!("3")),
            ("${ .ClusterValues.zones | toJson }", json!(["a", "b"])),
            ("${ .ClusterNamespace }/${ .ClusterName }:${ .ClusterValues.size }", json!("fleet/c1:2")),
            (r#"${ get .ClusterLabels "management.cattle.io/cluster-display-name" }"#, json!("oslo")),
            (r#"*.${ index .ClusterLabels "env" }.test"#, json!("*.prod.test")),
            ("\n  a: ${ get .ClusterLabels \"n\" } \n\n", json!("\n  a: 3 \n\n")),
            ("${ keys .ClusterLabels .ClusterAnnotations | len }", json!(4)),
            ("${`${HOME}`}", json!("${HOME}")),
            ("on", json!("on")),
        ] {
            let filled = values(json!({"values": {"${ .ClusterName }": template}}));
            assert_eq!(filled, Ok(json!({"c1": expected})), "{template}");
        }
    }

    #[test]
    fn labels_are_filled_in_even_when_templates_are_not() {
        let label = |key: &str| format!("{LABEL_PREFIX}{key}");
        let given =
            json!({"a": label("n"), "b": [{"c": label("none")}, label("n")], "d": "${ .ClusterName }"});
        let mut expected = json!({"a": "3", "b": [{"c": ""}, label("n")], "d": "${ .ClusterName }"});
        assert_eq!(
            values(json!({"values": given, "templateValues": {"e": "1"}, "disablePreProcess": true})),
            Ok(expected.clone())
        );
        expected["d"] = "c1".into();
        assert_eq!(values(json!({"values": given})), Ok(expected));
    }

    #[test]
    fn template_values_replace_a_whole_key() {
        let zones = "${- range .ClusterValues.zones }\n${ . }: true\n${- end }";
        let helm = json!({"values": {"zones": {"old": 1}, "kept": 1}, "templateValues": {"zones": zones}});
        assert_eq!(values(helm), Ok(json!({"zones": {"a": true, "b": true}, "kept": 1})));
    }

    #[test]
    fn errors_name_the_key_or_the_function() {
        for (template, parts) in [
            ("${ .ClusterValues.absent }", ["helm.values.b.c[1]", "absent"]),
            ("${ .ClusterLabels.my-zone }", ["helm.values.b.c[1]", "get"]),
            ("${ frob 1 }", ["helm.values.b.c[1]", "frob"]),
        ] {
            let error = values(json!({"values": {"a": 1, "b": {"c": [1, template]}, "z": 1}})).unwrap_err();
            assert!(parts.iter().all(|part| error.contains(part)), "{error}");
        }
    }

    /// The value `a` of a `fleet.yaml` with these Helm options.
    fn written(helm: &str) -> Result<Value, String> {
        let text = format!("helm:\n  {helm}");
        let (mut file, _) = pinnace_yaml::read_one(text.as_bytes()).unwrap();
        keep_quotes_in_fleet_file(text.as_bytes(), &mut file);
        values(file["helm"].take()).map(|values| values["a"].clone())
    }

    fn value(scalar: &str) -> Result<Value, String> {
        written(&format!("values:\n    a: {scalar}"))
    }

    #[test]
    fn a_quoted_template_gives_the_text_that_it_was_given() {
        for (scalar, expected) in [
            (r#""${ .ClusterValues.store }""#, json!("0012")),
            ("'${ .ClusterValues.version }'", json!("1.10")),
            ("'${ .ClusterValues.country }'", json!("no")),
            ("'${ .ClusterLabels.n }'", json!("3")),
            ("'${ .ClusterValues.title }'", json!("Ann's: shop #12")),
            ("'${ .ClusterValues.size }.${ 10 }'", json!("2.10")),
            (r#"'${ get .ClusterLabels "none" }'"#, json!("")),
            ("['${ .ClusterValues.store }']", json!(["0012"])),
            ("{'${ .ClusterValues.store }': 1}", json!({"0012": 1})),
            (">-\n      ${ .ClusterValues.store }", json!("0012")),
        ] {
            assert_eq!(value(scalar), Ok(expected), "{scalar}");
        }
        assert_eq!(written("templateValues: {a: '${ .ClusterValues.store }'}"), Ok(json!("0012")));
    }

    #[test]
    fn quotes_change_no_type_that_was_given_or_asked_for() {
        for (scalar, expected) in [
            ("${ .ClusterLabels.n }", json!(3)),
            ("'${ .ClusterLabels.n | int }'", json!(3)),
            ("'${ .ClusterLabels.n | quote }'", json!("3")),
            ("'${ .ClusterValues.size }'", json!(2)),
            ("'${ .ClusterValues.serial }'", json!(12345678)),
            ("'${ toJson .ClusterValues.zones }'", json!(["a", "b"])),
            (r#"'${ if eq .ClusterLabels.env "dev" }true${ else }false${ end }'"#, json!(false)),
            (r#"${ index .ClusterLabels "none" | default "x" }"#, json!("x")),
            ("shop-${ .ClusterValues.store }", json!("shop-0012")),
            ("${ .ClusterValues.store | atoi }", json!(12)),
        ] {
            assert_eq!(value(scalar), Ok(expected), "{scalar}");
        }
        assert_eq!(written("templateValues: {a: '[${ .ClusterLabels.n }]'}"), Ok(json!([3])));
        assert_eq!(
            written("{values: {a: '${HOME} ${ 1 }', b: 1}, disablePreProcess: true}"),
            Ok(json!("${HOME} ${ 1 }"))
        );
        assert_eq!(
            written("{values: {a: '${ .ClusterName }'}, disablePreProcess: true}"),
            Ok(json!("${ .ClusterName }"))
        );
    }

    #[test]
    fn unquoted_text_becomes_a_number_only_if_that_is_written_the_same() {
        for text in ["1.10", "1.0", "1234e56", "1e3", "0x1f", "1_000", "+5", "08", "100000000000000000000"] {
            let error = value(&format!("[é, {{b: x}}]\n    c:\n    - ${{ `{text}` }}")).unwrap_err();
            assert!(
                error.starts_with("helm.values.c[0]: YAML would read this as a number"),
                "{text}: {error}"
            );
        }
        for scalar in ["${ `1` }.${ `10` }", "${ .ClusterValues.size }.${ 10 }", "${ .ClusterLabels.n }.0"] {
            assert!(value(scalar).unwrap_err().starts_with("helm.values.a: YAML would read"), "{scalar}");
        }
        let in_a_list = written("templateValues: {a: '[1, ${ .ClusterValues.version }]'}");
        assert!(in_a_list.unwrap_err().starts_with("helm.templateValues.a[1]: YAML would read"));

        for (scalar, expected) in [
            ("${ `5` }", json!(5)),
            ("${ `0` }", json!(0)),
            ("${ `-1.5` }", json!(-1.5)),
            ("${ `1.10.0` }", json!("1.10.0")),
            ("release ${ .ClusterValues.version }", json!("release 1.10")),
            ("|\n      tag: ${ .ClusterValues.version }\n", json!("tag: 1.10\n")),
            ("${ .ClusterValues.serial }", json!(12345678)),
            ("${ .ClusterValues.version | float64 }", json!(1.1)),
        ] {
            assert_eq!(value(scalar), Ok(expected), "{scalar}");
        }
        let with_its_own = written("templateValues: {a: '{mode: 0644, size: ${ `4` }, ${ `cpu: 1.0` }}'}");
        assert_eq!(with_its_own, Ok(json!({"mode": 420, "size": 4, "cpu": 1})));
    }

    #[test]
    fn a_conversion_that_would_give_another_number_is_refused() {
        for scalar in [
            "${ .ClusterValues.store | int }",
            "'${ .ClusterValues.store | int64 }'",
            "${ .ClusterValues.version | int }",
            "${ .ClusterLabels.env | int }",
            "${ .ClusterLabels.env | atoi }",
            "${ .ClusterLabels.env | float64 }",
            "${ add .ClusterLabels.env 1 }",
        ] {
            let error = value(scalar).unwrap_err();
            assert!(error.starts_with("helm.values.a: text would be converted"), "{scalar}: {error}");
        }

        assert_eq!(value(r#"${ get .ClusterLabels "none" | int | default 2 }"#), Ok(json!(2)));
        assert_eq!(value("${ add .ClusterLabels.n `007` }"), Ok(json!(10)));
    }

    #[test]
    fn a_value_that_would_be_garbled_is_refused_with_its_key() {
        for (scalar, expected) in [
            (r#"db.${ index .ClusterLabels "none" }.test"#, "helm.values.a: a value is missing"),
            (r#"'db.${ index .ClusterLabels "none" }.test'"#, "helm.values.a: a value is missing"),
            (r#"${ index .ClusterLabels "none" | toString }"#, "helm.values.a: a value is missing"),
            (r#"${ index .ClusterLabels "none" | urlquery }"#, "a value is missing"),
            (r#"x${ printf "%03d" .ClusterValues.size }"#, "helm.values.a: printf"),
            ("${ .ClusterValues.zones }", "use toJson"),
            ("till-${ .ClusterValues.serial }", "helm.values.a: a large number"),
            ("${ .ClusterValues.serial | quote }", "helm.values.a: a large number"),
            ("${ .ClusterValues.store }", "helm.values.a: YAML would read this as a number"),
            ("${ .ClusterValues.password }", "helm.values.a: YAML would take part"),
            ("[{b: 'ENC[AES256_GCM,data:x]'}]", "helm.values.a[0].b: the value is encrypted"),
        ] {
            let error = value(scalar).unwrap_err();
            assert!(error.contains(expected) && !error.contains("sesame"), "{scalar}: {error}");
        }
    }
}
