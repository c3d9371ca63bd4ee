//! Dry runs of EVM transactions. An input's first byte says what the rest is: the call data, which a stand-in node
//! answers soundly, or the whole question and, after a NUL, the node's answer.

#![no_main]

use std::future::ready;
use std::task::{Context, Poll, Waker};

use serde_json::{Value, json};
use tollbook_fuzz::seeds::{self, Seeds};

const WALLET: &str = "0x1111111111111111111111111111111111111111";
const ASSET: &str = "0x2222222222222222222222222222222222222222";
const ROUTER: &str = "0x5555555555555555555555555555555555555555";
/// Where call data goes, and with how much of the coin.
const TARGETS: [(&str, u8); 3] = [(ASSET, 0), (ROUTER, 0), (ROUTER, 50)];
const TRANSFER: &str = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";
const APPROVAL: &str = "0x8c5be1e5ebec7d5bd14f71427d1e84f3dd0314c0f7b2291e5b200ac8c7c3b925";

tollbook_fuzz::target!(seeds, check);

fn seeds() -> Seeds {
    let data = |selector: &str, words: &[u128]| {
        words.iter().fold(selector.to_owned(), |data, word| format!("{data}{word:064x}"))
    };
    let calls = [
        (0, data("a9059cbb", &[9, 5])),
        (0, data("095ea7b3", &[9, 5])),
        (0, data("39509351", &[9, 5])),
        (1, data("38ed1739", &[50, 40, 160, 7, 99, 3, 1, 3, 2])),
        (1, data("18cbafe5", &[50, 40, 160, 7, 99, 2, 1, 2])),
        (1, data("414bf389", &[1, 2, 500, 7, 99, 50, 40, 0])),
        (1, data("04e45aaf", &[1, 2, 500, 7, 50, 40, 0])),
        (2, data("7ff36ab5", &[40, 128, 7, 99, 2, 3, 2])),
    ];
    let mut inputs = Vec::new();
    for (target, data) in calls {
        let data = hex::decode(data).unwrap();
        let question = question(TARGETS[usize::from(target)], &data);
        inputs.push([&[target], &data[..]].concat());
        // With the asset and the coin, there are two readings on each side, and one more for each allowance.
        for (readings, reverts) in [(2, false), (2, true), (3, false), (3, true)] {
            inputs.push(format!("\x03{question}\0{}", answer(readings, reverts)).into_bytes());
        }
    }
    Seeds::new(inputs, seeds::literals(&["services/evm/src"]))
}

fn check(input: &[u8]) {
    let Some((choice, rest)) = input.split_first() else { return };
    match TARGETS.get(usize::from(choice % 4)) {
        Some(target) => check_data(*target, rest),
        None => {
            let [Ok(question), Ok(answer)] = tollbook_fuzz::parts(rest).map(str::from_utf8) else { return };
            dry_run(question, |_| answer.to_owned());
        }
    }
}

fn check_data(target: (&str, u8), data: &[u8]) {
    let decode =
        |data: &[u8]| dry_run(&question(target, data), sound_answer).expect("all data has a report")["call"].take();
    let call = decode(data);
    if call["kind"] == "unknown" || data.is_empty() {
        return;
    }
    // The asset has no decimals, so an amount is the number in the data.
    let words: Vec<String> = data[4..].chunks(32).map(hex::encode).collect();
    let recipient = call["recipient"].as_str().unwrap()[2..].to_ascii_lowercase();
    assert!(words.contains(&format!("{recipient:0>64}")) && words.iter().all(|word| word.len() == 64));
    if call["kind"] != "swap" {
        let amount = data[36..].iter().fold(policies::number::Decimal::default(), |sum, byte| sum * 256 + byte);
        assert_eq!((words.len(), policies::number::parse(&call["amount"].to_string())), (2, Some(amount)));
    }
    assert_eq!(decode(&[data, &[0; 32]].concat())["kind"], "unknown", "a second encoding is read");
}

fn question((to, value): (&str, u8), data: &[u8]) -> String {
    let transaction = json!({"to": to, "value": value, "data": format!("0x{}", hex::encode(data))});
    json!({"from": WALLET, "transaction": transaction, "assets": {"USD": ASSET, "ETH": "native"}}).to_string()
}

fn sound_answer(request: &str) -> String {
    answer(request.matches(r#""data""#).count() / 2 - 1, false)
}

/// The decimals and every reading are zero, and the transaction logs a transfer and an approval.
fn answer(readings: usize, reverts: bool) -> String {
    let word = |address: &str| format!("0x{:0>64}", &address[2..]);
    let log = |topic| json!({"address": ASSET, "topics": [topic, word(WALLET), word(ROUTER)], "data": word("0x5")});
    let mut calls = vec![json!({"status": "0x1", "gasUsed": "0x0", "returnData": word("0x0")}); 2 * readings + 2];
    calls[readings + 1]["logs"] = json!([log(TRANSFER), log(APPROVAL)]);
    if reverts {
        calls[readings + 1]["status"] = json!("0x0");
        calls[readings + 1]["error"] = json!({"data": format!("0x08c379a0{:064x}{:064x}{:0<64}", 32, 2, "6e6f")});
    }
    json!({"result": [{"calls": calls}]}).to_string()
}

/// Also checks that the gate's own reader takes the report, and that its amounts are numbers.
fn dry_run(question: &str, simulate: impl Fn(&str) -> String) -> Option<Value> {
    let post = |request: String| {
        let asks_chain = request.contains("eth_chainId");
        ready(Ok(if asks_chain { r#"{"result":"0x1"}"#.to_owned() } else { simulate(&request) }.into_bytes()))
    };
    let run = std::pin::pin!(evm::dry_run(question, post));
    let Poll::Ready(report) = run.poll(&mut Context::from_waker(Waker::noop())) else { panic!("it waits for nothing") };
    let report = report.ok()?;
    assert_eq!(policies::json::read(report.to_string().as_bytes()).as_ref(), Ok(&report));
    assert!(report["gas"].is_number() && report["sent"].as_array()?.iter().all(|sent| sent["amount"].is_number()));
    Some(report)
}
