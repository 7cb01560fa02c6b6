//! A TypeScript transform on an 8 KB push, through a real worker process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use openclaw::js::{DEFAULT_MEMORY_BYTES, Io, Script, ScriptSpec, TransformInput};

use crate::support::{OPENCLAW, median, memory_mb, push, scratch};

const TRANSFORM: &str = r#"
export default function ({ payload }: { payload: any }) {
  const lines = payload.commits.map((commit: any) => `- ${commit.message.split("\n")[0]}`);
  return { message: `${payload.repository.full_name} ${payload.after}\n${lines.join("\n")}`, worker: process.pid };
}
"#;
const ROUNDS: usize = 10;
const CALLS_PER_ROUND: usize = 10_000;

pub fn run() -> Result<()> {
    let folder = scratch()?;
    let module = folder.path().join("push.ts");
    std::fs::write(&module, TRANSFORM)?;
    let (program, cwd, env) = (OPENCLAW.into(), folder.path().into(), Default::default());
    let spec = ScriptSpec {
        program,
        module,
        label: "bench".into(),
        env,
        cwd,
        memory_bytes: DEFAULT_MEMORY_BYTES,
        io: Io::Allowed,
    };
    let template = push(8 << 10).to_string();
    let call = async |script: &Script, number: usize| {
        let body = template.replace("refs/heads/main", &format!("refs/heads/{number}"));
        let input = TransformInput {
            payload_json: body.clone(),
            raw_body: body,
            url: "http://localhost/hooks/push".into(),
            ..Default::default()
        };
        let reply = script.transform(None, input, Duration::from_secs(10)).await?;
        reply.value.and_then(|value| value["worker"].as_u64()).context("the transform gave no result")
    };
    crate::support::runtime()?.block_on(async {
        let mut first_calls = Vec::new();
        for number in 0..9 {
            let began = Instant::now();
            call(&Script::new(spec.clone()), number).await?;
            first_calls.push(began.elapsed().as_secs_f64() * 1e3);
        }
        let (script, mut warm_calls, mut memory) = (Script::new(spec), Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            let (began, mut worker) = (Instant::now(), 0);
            for number in 0..CALLS_PER_ROUND {
                worker = call(&script, round * CALLS_PER_ROUND + number).await?;
            }
            warm_calls.push(began.elapsed().as_secs_f64() * 1e3 / CALLS_PER_ROUND as f64);
            memory.push(format!("{:.0}", memory_mb(worker as u32, "VmRSS")?));
        }
        println!("first call {:.1} ms; warm call {:.3} ms", median(first_calls), median(warm_calls));
        println!("worker memory after each {CALLS_PER_ROUND} calls: {} MB", memory.join(", "));
        Ok(())
    })
}
