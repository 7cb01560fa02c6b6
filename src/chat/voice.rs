//! Turns a Telegram voice note into text, through an OpenAI-compatible endpoint.

use std::time::Duration;

use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};

use crate::channel::telegram;

use crate::effect::JobContext;
use crate::event::JobError;
use crate::lang::value::truncate;
use crate::remote;

/// The most that OpenAI transcribes.
const MAX_AUDIO_BYTES: u64 = 25 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_MODEL: &str = "gpt-4o-mini-transcribe";

pub async fn transcribe(ctx: JobContext<'_>, channel: &str, file_id: &str) -> Result<String, JobError> {
    let snapshot = ctx.snapshot;
    let needs_operator = |why: String| JobError::Paused { resource: "transcription".into(), why };
    let transcriber = snapshot.conversation.transcriber.as_ref();
    let transcriber =
        transcriber.ok_or_else(|| needs_operator("voice notes need a model in tools.media.audio.models".into()))?;
    let name = format!("{}/{}", transcriber.provider, transcriber.model.as_deref().unwrap_or(DEFAULT_MODEL));
    let model = snapshot.models.resolve(&name).map_err(needs_operator)?;
    let key = model.provider.key.clone().map_err(needs_operator)?;
    let bot =
        snapshot.channels.get(channel).ok_or_else(|| needs_operator(format!("the channel `{channel}` is gone")))?;
    let token = bot.secret().ok_or_else(|| needs_operator(bot.outage().unwrap_or_default().into()))?;
    let client = &ctx.services.client()?;
    let unreachable = |error| {
        let why = token.scrub(&remote::describe(error));
        JobError::retry(format!("the voice note cannot be fetched or sent on: {why}"))
    };

    let found =
        telegram::call(client, &bot.api_root, token.expose(), "getFile", &json!({ "file_id": file_id })).await?;
    let path = found.body["result"]["file_path"]
        .as_str()
        .ok_or_else(|| JobError::Failed("Telegram does not give out this voice note".into()))?;
    let download =
        client.get(format!("{}/file/bot{}/{path}", bot.api_root, token.expose())).timeout(TIMEOUT).send().await;
    let mut audio = download.and_then(reqwest::Response::error_for_status).map_err(unreachable)?;
    let audio = remote::read_whole(&mut audio, MAX_AUDIO_BYTES, "voice notes")
        .await
        .map(bytes::Bytes::from_owner)
        .map_err(|error| match error {
            remote::ReadError::TooLarge(_) => JobError::Failed("the voice note is larger than 25 MiB".into()),
            _ => JobError::retry(format!("the voice note cannot be fetched: {error}")),
        })?;

    // Telegram's `.oga` is not a name that OpenAI accepts.
    let name = path.rsplit('/').next().unwrap_or(path).replace(".oga", ".ogg");
    let form = Form::new().text("model", model.id.clone()).part("file", Part::stream(audio).file_name(name));
    let form = transcriber.language.iter().fold(form, |form, language| form.text("language", language.clone()));
    let base = transcriber.base_url.as_ref().unwrap_or(&model.provider.base_url).trim_end_matches('/');
    let request = client.post(format!("{base}/audio/transcriptions")).timeout(TIMEOUT).multipart(form);
    let response =
        key.iter().fold(request, |request, key| request.bearer_auth(key.expose())).send().await.map_err(unreachable)?;
    let (status, body) = (response.status(), snapshot.scrub(&remote::read_bounded(response).await));
    let text =
        serde_json::from_str::<Value>(&body).ok().and_then(|answer| Some(answer["text"].as_str()?.trim().to_owned()));
    let why = || format!("the transcription answered {status}: {}", truncate(&body, 200));
    match text.filter(|text| status.is_success() && !text.is_empty()) {
        Some(text) => Ok(text),
        None => Err(remote::error_of_status(status.as_u16(), why(), None)),
    }
}
