//! `helm uninstall` of a release whose objects a bundle has taken over.

use super::*;

fn chart() -> String {
    let wipe =
        config_map("wipe", "1").replace("name: wipe", "name: wipe, annotations: {helm.sh/hook: pre-delete}");
    claim("data", "") + &secret("password", "") + &config_map("word", "1") + &wipe
}

/// `program` is under the folder of the tools.
fn helm(site: &Site, program: &str, arguments: &str) -> String {
    let directory = site.directory(&[SHOP[0], ("templates/all.yaml", &chart())]);
    let mut helm = std::process::Command::new(tools_folder().unwrap().join(program));
    helm.env_clear().env("HOME", site.path("helm")).env("KUBECONFIG", &site.edge.kubeconfig);
    helm.current_dir(directory).args(arguments.split(' ')).args(["--namespace", &site.id]);
    run(&mut helm, "").unwrap().ok().unwrap()
}

#[test]
fn uninstalling_an_adopted_release_deletes_nothing_and_runs_no_hook() {
    for program in ["helm3/helm", "bin/helm"] {
        let mut site = Site::new();
        helm(&site, program, "install app . --create-namespace");
        let objects = "pvc/data secret/password configmap/word";
        let before = uids(&site, objects);

        site.publish_files("app", "", &[SHOP[0], ("templates/all.yaml", &chart())]);
        site.await_status("app", "/display/deployed", "True");
        site.agent.await_log("at revision 1 as it is").unwrap();
        site.agent.kill();

        helm(&site, program, "uninstall app");
        assert_eq!(uids(&site, objects), before);
        await_names(&site.edge, "configmap/wipe secret/sh.helm.release.v1.app.v1", &[]);
    }
}

#[test]
fn a_release_of_another_name_loses_only_what_no_bundle_has_taken() {
    let site = Site::new();
    helm(&site, "helm3/helm", "install old . --create-namespace");
    let before = uids(&site, "pvc/data");
    site.deploy("app", "helm: {takeOwnership: true}", &claim("data", ""));

    helm(&site, "helm3/helm", "uninstall old");
    await_names(&site.edge, "configmap/word", &[]);
    assert_eq!(uids(&site, "pvc/data"), before);
}

#[test]
fn helm_can_take_a_protected_release_back() {
    let mut site = Site::new();
    helm(&site, "bin/helm", "install app . --create-namespace");
    site.publish_files("app", "", &[SHOP[0], ("templates/all.yaml", &chart())]);
    site.await_status("app", "/display/deployed", "True");
    assert_has(&helm(&site, "bin/helm", "get manifest app"), &["resource-policy"]);

    site.agent.kill();
    helm(&site, "bin/helm", "upgrade app . --force-conflicts");
    assert!(!helm(&site, "bin/helm", "get manifest app").contains("resource-policy"));
    assert!(!site.edge.get("pvc/data").unwrap().to_string().contains("resource-policy"));
}
