//! Where outside text, private data and a way out meet in one run. Both are followed from rule to rule.

use indexmap::IndexSet;

use super::graph::{Node, Walk, inherits_agent};
use super::reach::{AuditContext, recipient};
use crate::config::Snapshot;
use crate::event::names;
use crate::rule::target::{Run, Target, Written};

/// A session that lasts, and the private data that some run brings into it.
pub struct Session {
    key: Written,
    private: String,
}

/// Of all rules, whichever entry leads to them.
pub fn sessions(snapshot: &Snapshot) -> Vec<Session> {
    let context = AuditContext { snapshot, may_be_owners: true };
    let runs = snapshot.rules.hearers().flat_map(|(_, rule, _)| rule.targets().into_iter().map(move |it| (rule, it.0)));
    let session = |(rule, target): (&crate::rule::Rule, Target)| {
        let Target::Run(run) = target else { return None };
        let private = own_data(&run, &context.tools(&run, inherits_agent(rule), rule.events == [names::WEBHOOK]))?;
        let key = run.session.filter(|_| run.is_persistent)?;
        Some(Session { private: format!("{private}, which `{}` brings into its session", rule.id), key })
    };
    runs.filter_map(session).collect()
}

/// What a run is given or can fetch by itself.
fn own_data(run: &Run, tools: &[String]) -> Option<String> {
    let tool = tools.iter().find(|tool| !["write", "message"].contains(&tool.as_str()));
    run.files.first().map(|file| format!("the file `{file}`")).or(tool.map(|tool| format!("the tool `{tool}`")))
}

/// Whether two keys can come out the same.
fn may_be_same(one: &Written, other: &Written) -> bool {
    let [one_start, other_start] = [one, other].map(|key| key.source.split("{{").next().unwrap_or_default());
    one.source == other.source
        || one.is_chosen && other_start.starts_with(one_start)
        || other.is_chosen && one_start.starts_with(other_start)
}

fn is_flow(node: &Node) -> bool {
    node.rule.is_some_and(|rule| rule.flow.is_some())
}

/// Where it takes what it is given, if others may read it there.
fn way_out(target: &Target, context: AuditContext) -> Option<String> {
    match target {
        Target::Host(name, true) | Target::Mcp(name) | Target::Program(name) => {
            Some(format!("a later call of `{name}`"))
        }
        Target::Github { writes: true, .. } => Some("a later write to GitHub".into()),
        Target::Sender(true) => Some("its `respond`".into()),
        Target::Chat(chat, true) if context.is_others(chat) => {
            Some(format!("a later message to `{}`", recipient(chat).source))
        }
        _ => None,
    }
}

/// The search for one entry.
struct Search<'a> {
    walk: &'a Walk<'a>,
    context: AuditContext<'a>,
    sessions: &'a [Session],
    /// For each node, private data that its event may hold.
    brought: Vec<Option<String>>,
}

impl Search<'_> {
    fn tools(&self, node: &Node, run: &Run) -> Vec<String> {
        self.context.tools(run, node.rule.is_some_and(inherits_agent), true)
    }

    /// For each of a node's targets, private data that it has, or gives.
    fn private(&self, at: usize) -> Vec<Option<String>> {
        let (node, mut known) = (&self.walk.0[at], self.brought[at].clone());
        let of_target = |(target, _): &(Target, u64)| {
            let own = match target {
                Target::Program(name) | Target::Mcp(name) => Some(format!("what `{name}` gave")),
                Target::Run(run) => {
                    let key = run.session.as_ref().filter(|_| run.is_persistent);
                    let shared = self.sessions.iter().find(|it| key.is_some_and(|key| may_be_same(key, &it.key)));
                    let is_to_owner =
                        run.is_summed_up && run.reply.as_ref().is_some_and(|it| !self.context.is_others(it));
                    own_data(run, &self.tools(node, run))
                        .or(shared.map(|session| session.private.clone()))
                        .or(is_to_owner.then(|| "`USER.md`, which a run that replies to you gets".into()))
                }
                _ => None,
            };
            let private = own.or(known.clone());
            if is_flow(node) {
                known.clone_from(&private);
            }
            private
        };
        node.targets.iter().map(of_target).collect()
    }

    fn follow_private_data(&mut self) {
        let mut due = Vec::from_iter(0..self.walk.0.len());
        while let Some(at) = due.pop() {
            let private = self.private(at);
            for (by, to) in &self.walk.0[at].passes_to {
                if self.brought[*to].is_none() && private[*by].is_some() {
                    self.brought[*to].clone_from(&private[*by]);
                    due.push(*to);
                }
            }
        }
    }

    fn has_outside_text(&self, node: &Node, position: usize) -> bool {
        let fetches = |(step, _): &(Target, u64)| {
            matches!(
                step,
                Target::Host(..) | Target::Program(_) | Target::Script(_) | Target::Mcp(_) | Target::Github { .. }
            )
        };
        !self.context.may_be_owners
            || node.follows_job
            || node.rule.is_some_and(|rule| rule.scripts().any(|(_, is_transform)| is_transform))
            || is_flow(node) && node.targets[..position].iter().any(fetches)
    }

    /// Of the run at this position. A later run that passes the data on has a warning of its own.
    fn way_out_of(&self, node: &Node, position: usize, run: &Run) -> Option<String> {
        let context = self.context;
        let tool = self.tools(node, run).into_iter().find(|tool| !["read", "write"].contains(&tool.as_str()));
        let reply = run.reply.as_ref().filter(|chat| context.is_others(chat));
        let end = if is_flow(node) { node.targets.len() } else { position + 1 };
        let by_heartbeat = || {
            let chats = context.heartbeat_chats(&run.agent, node.rule.is_some_and(inherits_agent));
            let chat =
                chats.into_iter().find(|chat| run.is_summed_up && run.reply.is_some() && context.is_others(chat))?;
            Some(format!("its summary, which a heartbeat may pass on to `{}`", recipient(&chat).source))
        };
        let by_rule = || {
            self.walk.after(node, position..end).find_map(|(id, later)| {
                Some(format!("{} by `{id}`", later.targets.iter().find_map(|(step, _)| way_out(step, context))?))
            })
        };
        (tool.map(|tool| format!("the tool `{tool}`")))
            .or(reply.map(|chat| format!("its reply to `{}`", recipient(chat).source)))
            .or_else(|| node.targets[position + 1..end].iter().find_map(|(step, _)| way_out(step, context)))
            .or_else(by_rule)
            .or_else(by_heartbeat)
    }
}

pub fn warnings(walk: &Walk, context: AuditContext, sessions: &[Session]) -> Vec<String> {
    let mut search = Search { walk, context, sessions, brought: vec![None; walk.0.len()] };
    search.follow_private_data();
    let mut warnings = IndexSet::new();
    for (at, (id, node)) in walk.0.iter().enumerate() {
        for (position, ((target, _), private)) in node.targets.iter().zip(search.private(at)).enumerate() {
            if let (Target::Run(run), Some(private)) = (target, private)
                && search.has_outside_text(node, position)
                && let Some(way_out) = search.way_out_of(node, position, run)
            {
                warnings.insert(format!(
                    "in a run of `{id}`, outside text meets private data ({private}) and a way out ({way_out}): take one of the three away"
                ));
            }
        }
    }
    warnings.into_iter().collect()
}
