//! A real apiserver's audit webhook, aimed at `serve`.

use crate::harness::apiserver::Apiserver;
use crate::harness::{Server, database, eventually, file};

#[test]
#[ignore = "needs kube-apiserver"]
fn real_apiserver_has_its_denials_counted() {
    let server = Server::start(&database(), &[]);
    let cluster = format!("{{name: denywatch, cluster: {{server: '{}/api/v1/ingest/lab'}}}}", server.url);
    let kubeconfig = file(
        "webhook.yaml",
        format!(
            "apiVersion: v1\nkind: Config\nclusters: [{cluster}]\ncontexts: [{{name: c, context: {{cluster: denywatch}}}}]\ncurrent-context: c"
        ),
    );
    let apiserver = Apiserver::start(&[
        format!("--audit-webhook-config-file={kubeconfig}"),
        "--audit-webhook-batch-max-wait=200ms".to_owned(),
    ]);
    let token = apiserver.account("shop", "web");
    for path in ["/api/v1/namespaces/shop/secrets", "/api/v1/namespaces/shop/secrets", "/api/v1/nodes?watch=true"] {
        assert_ne!(apiserver.kubectl(&token, &["get", "--raw", path], "").code, 0);
    }
    let found = eventually("the denials", || {
        let found = Vec::from_iter(
            server
                .items("/patterns?subject=shop:web")
                .iter()
                .map(|pattern| format!("{} {}", pattern["count"], pattern["summary"])),
        );
        (found.len() == 2 && found[0].starts_with('2')).then_some(found)
    });
    assert_eq!(found, [r#"2 "web cannot list secrets in shop""#, r#"1 "web cannot watch nodes""#]);
    assert_eq!(server.get("/status")["rejected"], 0);
    assert_eq!(server.items("/clusters")[0]["coverage"]["name_source"], "caller");
}
