//! Mappings that have tools on OpenClaw, and none here.

use super::{Advice, list};
use crate::config::Snapshot;

pub fn advice(snapshot: &Snapshot) -> Vec<Advice> {
    let agents = &snapshot.agents;
    let has_own_tools =
        |id: &str| id != agents.default && agents.all.get(id).is_some_and(|agent| agent.tools.has_own());
    let mappings = snapshot
        .rules
        .rules()
        .iter()
        .filter(|rule| snapshot.upstream.is_none() && rule.is_toolless_mapping(has_own_tools));
    let names = list(mappings.map(|rule| &*rule.id));
    let message =
        format!("the runs of these mappings have no tools, though on OpenClaw they have their agent's: {names}");
    let fix = "if one needs tools, write it as a rule that lists `tools`, or give it the `agentId` of another agent with its own `tools.allow`";
    Vec::from_iter((!names.is_empty()).then(|| Advice { message, fix: Some(fix.into()) }))
}
