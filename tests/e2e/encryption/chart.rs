//! The chart makes the replicas' key once, and nothing replaces it.

use super::*;

#[test]
fn the_charts_key_is_made_once_and_outlasts_upgrades_and_an_uninstall() {
    let cluster = ControlPlane::kubectl_in(shared_plane()).in_namespace("keyed");
    cluster.run("create namespace keyed").unwrap();
    let helm = |arguments: &str| {
        let mut helm = command("helm").unwrap();
        helm.current_dir(repository()).env("KUBECONFIG", &cluster.kubeconfig).args(["--namespace", "keyed"]);
        run(helm.args(arguments.split_whitespace()), "").unwrap().ok().unwrap()
    };
    let release = "own charts/pinnace-upstream --set url=https://up.example,database.secretName=db";
    let key = || cluster.run("get secret own-encryption -o go-template={{.data.key|base64decode}}").unwrap();
    let deployment = || cluster.get("deployment own").unwrap().to_string();

    helm(&format!("install {release}"));
    let first = key();
    assert_eq!(BASE64_STANDARD.decode(&first).unwrap().len(), 32);
    assert_has(&deployment(), &["PINNACE_ENCRYPTION_KEY_FILE", "own-encryption"]);

    helm(&format!("upgrade {release},replicas=2,backupRecipients={{age1abc}}"));
    assert_has(&deployment(), &["--backup-recipient=age1abc"]);
    helm("uninstall own");
    helm(&format!("install {release}"));

    // As Argo CD renders it, without a look at the cluster.
    let blind = helm(&format!("template {release} --show-only templates/key.yaml"));
    assert_has(&refused(cluster.attempt("apply -f -", &blind)), &["immutable"]);

    helm(&format!("upgrade {release},encryption.secretName=mine,encryption.secretKey=keys"));
    assert_has(&deployment(), &[r#""secretName":"mine""#, r#""key":"keys""#]);
    assert_eq!(key(), first);
}
