//! An event as OpenClaw's hooks and plugins expect it. Rules see the plainer payload that it is made from.

use serde_json::{Value, json};

use crate::config::Snapshot;
use crate::event::action::plain_recipient;
use crate::event::{Event, names};
use crate::lang::value::{entries, items, text};

/// A chat, as OpenClaw names it.
struct Chat {
    service: String,
    account: String,
    id: String,
}

impl Chat {
    fn new(channel: &str, id: &str) -> Self {
        let (service, account) = channel.split_once(':').unwrap_or((channel, "default"));
        Self { service: service.into(), account: account.into(), id: plain_recipient(id).into() }
    }

    /// The chat of a message, or of the turn that answers one.
    fn of(event: &Event, payload: &Value) -> Option<Self> {
        let channel = [&payload["channelId"], &payload["metadata"]["channel"], &payload["channel"]];
        let id = payload["conversationId"].as_str().or(payload["to"].as_str());
        match (channel.into_iter().find_map(Value::as_str), event.turn.as_ref().and_then(|turn| turn.speaker.as_ref()))
        {
            (Some(channel), _) => Some(Self::new(channel, id.unwrap_or(channel))),
            (None, speaker) => speaker.map(|speaker| Self::new(&speaker.channel, &speaker.chat)),
        }
    }

    fn address(&self) -> String {
        if self.service == "telegram" { format!("telegram:{}", self.id) } else { self.id.clone() }
    }
}

/// Lays the fields of `more` that have a value over `base`.
fn add(base: &mut Value, more: Value) {
    for (name, value) in entries(&more).filter(|(_, value)| !value.is_null()) {
        if value.is_object() && base[name].is_object() {
            add(&mut base[name], value.clone())
        } else {
            base[name] = value.clone()
        }
    }
}

/// A hook's `context`, or a plugin's `event`.
pub fn payload(event: &Event, payload: &Value) -> Value {
    let name = event.name.as_str();
    // What rules have made is passed on as it is.
    if !payload.is_object() || names::is_custom(name) || name.starts_with("job:") {
        return payload.clone();
    }
    let mut view = json!({});
    add(&mut view, payload.clone());
    if name == "gateway:shutdown" {
        view["restartExpectedMs"] = payload["restartExpectedMs"].clone();
    }
    for field in ["messages", "historyMessages"].into_iter().filter(|field| payload[*field].is_array()) {
        view[field] = items(&payload[field]).map(|it| message(it, event)).collect();
    }
    if payload["lastAssistant"].is_object() {
        view["lastAssistant"] = message(&payload["lastAssistant"], event);
    }
    if !name.contains(':') {
        add(
            &mut view,
            json!({ "runId": event.turn.as_ref().map(|turn| turn.run_id), "sessionKey": event.session_key }),
        );
    }
    let Some(chat) = Chat::of(event, payload) else { return view };
    let (address, service, is_group) = (chat.address(), &chat.service, payload["isGroup"] == true);
    let common = json!({ "channelId": service, "accountId": chat.account, "conversationId": address });
    match name {
        "message:received" | "message_received" | "message:preprocessed" | "message:transcribed" => {
            let route = json!({ "to": address, "provider": service, "surface": service });
            let origin =
                json!({ "originatingChannel": service, "originatingTo": address, "messageId": payload["messageId"] });
            let group = json!({ "from": format!("{service}:group:{}", chat.id), "groupId": address });
            let all = [common, route.clone(), json!({ "metadata": route }), json!({ "metadata": origin })];
            all.into_iter().chain(is_group.then_some(group)).for_each(|more| add(&mut view, more));
        }
        "message:sent" | "message_sent" | names::MESSAGE_SENDING => {
            let metadata = (name == names::MESSAGE_SENDING)
                .then(|| json!({ "channel": service, "accountId": chat.account, "mediaUrls": [] }));
            [common, json!({ "to": address, "metadata": metadata })].into_iter().for_each(|more| add(&mut view, more));
        }
        names::BEFORE_AGENT_RUN => {
            let sender = event.turn.as_ref().and_then(|turn| turn.speaker.as_ref()).map(|speaker| &speaker.id);
            add(
                &mut view,
                json!({ "channelId": chat.id, "accountId": chat.account, "senderId": sender, "senderIsOwner": true }),
            );
        }
        _ => {}
    }
    view
}

/// A message of a conversation, with its content in blocks. Another agent's has them already.
fn message(plain: &Value, event: &Event) -> Value {
    let Some(said) = plain["content"].as_str() else { return plain.clone() };
    let call = |call: &Value| json!({ "type": "toolCall", "id": call["id"], "name": call["name"], "arguments": call["params"] });
    let calls: Vec<_> = items(&plain["toolCalls"]).map(call).collect();
    let stop = if calls.is_empty() { "stop" } else { "toolUse" };
    let words = (calls.is_empty() || !said.is_empty()).then(|| json!({ "type": "text", "text": said }));
    let mut view = json!({ "role": plain["role"], "content": words.into_iter().chain(calls).collect::<Value>() });
    let more = match &*text(&plain["role"]) {
        "tool" => json!({
            "role": "toolResult", "toolCallId": plain["toolCallId"], "toolName": plain["toolName"],
            "isError": said.starts_with("Error: "),
        }),
        "assistant" => {
            let (provider, model) = model_of(event).unzip();
            json!({ "stopReason": stop, "provider": provider, "model": model })
        }
        _ => json!({}),
    };
    add(&mut view, more);
    view
}

fn model_of(event: &Event) -> Option<(&str, &str)> {
    event.turn.as_ref()?.model.as_deref()?.split_once('/')
}

/// The `ctx` of a plugin's hook or tool.
pub fn context(snapshot: &Snapshot, event: &Event, payload: &Value) -> Value {
    let agent_id = event.agent_id.as_ref().unwrap_or(&snapshot.agents.default);
    let (turn, (provider, model)) = (event.turn.as_ref(), model_of(event).unzip());
    let mut context = json!({});
    add(
        &mut context,
        json!({
            "agentId": agent_id, "sessionKey": event.session_key, "sessionId": turn.map(|turn| &turn.session_id),
            "runId": turn.map(|turn| turn.run_id), "trigger": turn.map(|turn| &turn.trigger),
            "workspaceDir": snapshot.agents.all.get(agent_id).map(|agent| &agent.workspace),
            "modelProviderId": provider, "modelId": model,
        }),
    );
    for name in ["toolName", "toolCallId", "messageId", "senderId", "port", "contextTokenBudget"] {
        add(&mut context, json!({ name: payload[name] }));
    }
    let Some(chat) = Chat::of(event, payload) else { return context };
    let (service, account) = (&chat.service, &chat.account);
    let sender = turn.and_then(|turn| turn.speaker.as_ref()).map(|speaker| &speaker.id);
    add(
        &mut context,
        json!({ "channel": service, "messageProvider": service, "accountId": account, "senderId": sender }),
    );
    // What `channelId` names differs from one kind of hook to the next.
    let more = match event.name.as_str() {
        names::BEFORE_DISPATCH => json!({ "channelId": service, "conversationId": chat.id }),
        name if name.starts_with("message") || name == names::REPLY_PAYLOAD_SENDING => {
            json!({ "channelId": service, "conversationId": chat.address() })
        }
        _ if payload["toolName"].is_string() => json!({
            "channelId": chat.address(),
            "requester": { "channel": service, "accountId": account, "senderId": sender, "senderIsOwner": true },
        }),
        _ => json!({
            "channelId": chat.id, "chatId": chat.id, "channelContext": { "sender": { "id": sender }, "chat": { "id": chat.id } },
        }),
    };
    add(&mut context, more);
    context
}

/// What a plugin's command or tool is told of the chat that it was called from.
pub fn caller(channel: &str, chat: &str, sender: &str) -> Value {
    let chat = Chat::new(channel, chat);
    let (service, account, address) = (&chat.service, &chat.account, chat.address());
    json!({
        "channel": service, "channelId": service, "accountId": account, "from": address, "to": address, "senderId": sender,
        "isAuthorizedSender": true, "senderIsOwner": true, "messageChannel": service, "agentAccountId": account,
        "nativeChannelId": chat.id, "requesterSenderId": sender,
        "deliveryContext": { "channel": service, "to": address, "accountId": account },
    })
}
