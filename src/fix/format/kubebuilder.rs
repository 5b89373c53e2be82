//! The markers from which controller-gen writes a controller's roles.

use super::{comments, yaml};
use crate::denial::PolicyRule;
use crate::denial::subject::ServiceAccount;
use crate::fix::rights::Place;
use crate::fix::{Fix, Grant};

pub fn write(fix: &Fix) -> String {
    let block = |grant: &Grant| match ServiceAccount::parse(&grant.subject) {
        Some(_) => {
            comments("//", &grant.remarks)
                + &String::from_iter(grant.rules.iter().map(|rule| marker(rule, &grant.place)))
        }
        None => comments(
            "//",
            [format!("Left out: {} is not a service account. The rbac format has its fix.", grant.subject)],
        ),
    };
    Vec::from_iter(fix.grants.iter().map(block)).join("\n")
}

fn marker(rule: &PolicyRule, place: &Place) -> String {
    let namespace = match place {
        Place::Namespace(namespace) => vec![namespace.clone()],
        Place::Cluster => Vec::new(),
    };
    let lists = [
        ("groups", &rule.api_groups),
        ("namespace", &namespace),
        ("resources", &rule.resources),
        ("resourceNames", &rule.resource_names),
        ("urls", &rule.non_resource_urls),
        ("verbs", &rule.verbs),
    ];
    let value =
        |text: &String| if yaml::is_word(text.trim_start_matches('/')) { text.clone() } else { yaml::quote(text) };
    let arguments = lists
        .iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(name, list)| format!("{name}={}", Vec::from_iter(list.iter().map(value)).join(";")));
    format!("// +kubebuilder:rbac:{}\n", Vec::from_iter(arguments).join(","))
}
