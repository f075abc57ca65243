//! The program on a tiny model: from each kind of file, from a stand-in for the Hub, and from damaged files.

mod tiny;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, thread};

/// A new folder with the model in it, in both kinds of files.
fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("llama").join(name);
    fs::remove_dir_all(&folder).ok();
    fs::create_dir_all(&folder).unwrap();
    tiny::write_safetensors(&folder);
    fs::write(folder.join("tiny.gguf"), tiny::gguf("llama", 0)).unwrap();
    folder
}

/// It takes the likeliest token, unless the options say otherwise.
fn llama(folder: &Path, model: &str, options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama"));
    command.current_dir(folder).env("HF_HOME", folder.join("cache")).args(["--model", model, "--logits", "logits"]);
    command.args(options.split_whitespace());
    if !options.contains("--temperature") {
        command.args(["--temperature", "0"]);
    }
    command
}

struct Run {
    answers: String,
    messages: String,
    logits: Vec<f32>,
}

fn run(command: &mut Command, input: &str) -> Run {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{messages}");
    let bytes = fs::read(command.get_current_dir().unwrap().join("logits")).unwrap();
    let logits = bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    Run { answers: String::from_utf8(output.stdout).unwrap(), messages, logits }
}

fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    message
}

/// Serves a folder as the repository `tiny/model`, and gives its address.
fn hub(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request =
                Vec::from_iter(BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
            let name = request[0].split(' ').nth(1).unwrap().strip_prefix("/tiny/model/resolve/main/").unwrap();
            let (status, body) = fs::read(folder.join(name)).map_or((404, Vec::new()), |body| (200, body));
            write!(stream, "HTTP/1.1 {status} \r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                .unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    address
}

#[test]
fn shards_and_gguf_give_the_same_chat_from_a_folder_and_from_the_hub() {
    let folder = folder("same");
    let chat =
        |model: &str| run(llama(&folder, model, "--tokens 5").env("HF_ENDPOINT", hub(folder.clone())), "ab c\ncab\n");
    let first = chat(".");
    assert_eq!((first.answers.lines().count(), first.logits.len()), (2, 2 * 5 * 7));
    for (model, download) in
        [("tiny.gguf", ""), ("tiny/model", "1.safetensors: 1 of 1"), ("tiny/model/tiny.gguf", "gguf: 1 of 1")]
    {
        let other = chat(model);
        assert_eq!((&other.answers, &other.logits), (&first.answers, &first.logits), "{model}");
        assert!(other.messages.contains(download), "{}", other.messages);
    }
}

#[test]
fn a_cache_that_has_grown_and_been_rewound_gives_the_logits_of_a_new_one() {
    let (folder, start) = (folder("cache"), "abc ca".repeat(50));
    let whole = format!("{start}{}", "cab".repeat(40));
    let logits = |input: &str| run(&mut llama(&folder, "tiny.gguf", "--raw --tokens 1"), input).logits;
    let (resumed, fresh) = (logits(&format!("{start}bb\n{whole}\n")), logits(&whole));
    assert_eq!(resumed.len(), 14);
    assert!(resumed[7..].iter().zip(&fresh).all(|(a, b)| (a - b).abs() < 1e-3), "{resumed:?} and {fresh:?}");
}

#[test]
fn sampling_follows_its_seed_and_its_limits() {
    let folder = folder("sampling");
    let answer =
        |options: &str| run(&mut llama(&folder, "tiny.gguf", &format!("--tokens 20 {options}")), "abc\n").answers;
    assert_eq!(answer("--temperature 3 --top-k 1"), answer(""));
    assert_eq!(answer("--temperature 3 --top-p 0"), answer(""));
    assert_eq!(answer("--temperature 3 --seed 1"), answer("--temperature 3 --seed 1"));
    assert_ne!(answer("--temperature 3 --seed 1"), answer("--temperature 3 --seed 2"));
}

#[test]
fn a_truncated_file_or_an_unknown_format_is_a_clear_error() {
    let folder = folder("damaged");
    let refusal = |bytes: &[u8]| {
        fs::write(folder.join("bad.gguf"), bytes).unwrap();
        failure(&mut llama(&folder, "bad.gguf", "abc"))
    };
    let whole = tiny::gguf("llama", 0);
    for len in (4..1500).step_by(53).chain([whole.len() - 1]) {
        assert!(refusal(&whole[..len]).starts_with("bad.gguf: the file is truncated"), "{len}");
    }
    assert_eq!(refusal(b"<html>"), "bad.gguf: this is not a GGUF file\n");
    assert!(refusal(&tiny::gguf("llama", 11)).contains("`token_embd.weight` has the format Q3_K"));
    assert!(refusal(&tiny::gguf("llama", 99)).contains("has the unknown format 99"));
    assert!(refusal(&tiny::gguf("llama", 12)).contains("has rows of 32 weights, which Q4K cannot hold"));
    assert!(refusal(&tiny::gguf("mamba", 0)).contains("the architecture is \"mamba\""));
    assert!(
        failure(&mut llama(&folder, "tiny.gguf", &"c".repeat(700))).contains("701 tokens, but the model sees only 600")
    );

    let shard = fs::read(folder.join("1.safetensors")).unwrap();
    fs::write(folder.join("1.safetensors"), &shard[..shard.len() - 1]).unwrap();
    let message = failure(&mut llama(&folder, ".", "abc"));
    assert!(message.contains("1.safetensors") && message.contains("cut short"), "{message}");
}
