//! Results, progress and failures, from one server or several.

use super::*;

fn servers(scene: &Scene, names: &[&str]) -> Command {
    let server = |name: &&str| {
        fs::create_dir_all(scene.folder.join(name)).unwrap();
        let program = if *name == "absent" { "no-such-program" } else { "python3" };
        (name.to_string(), json!({"command": program, "args": [STAND_IN, scene.folder.join(name)]}))
    };
    let file = json!({"mcpServers": names.iter().map(server).collect::<serde_json::Map<_, _>>()});
    scene.proxy(&["--servers", &scene.gate.write("servers.json", format!("\u{feff}{file}\r\n"))])
}

fn reads(tools: &[&str]) -> String {
    let entry = |tool: &&str| (tool.to_string(), json!({"category": "search", "action": "read"}));
    json!({"tools": tools.iter().map(entry).collect::<serde_json::Map<_, _>>()}).to_string()
}

#[test]
fn a_result_of_six_mebibytes_arrives_intact() {
    let scene = Scene::new(POLICY);
    assert!(said(&scene.client(&[]).call("big", "{}")) == "é".repeat(3 << 20));
    assert_eq!(scene.outcomes(), ["succeeded"]);
}

#[test]
fn an_answer_that_cannot_be_passed_on_is_reported_as_a_failure() {
    let scene = Scene::new(POLICY);
    let mut client = scene.client(&[]);
    for result in [json!({}), json!({"content": [{"type": "video"}], "isError": true})] {
        fs::write(scene.folder.join("result"), result.to_string()).unwrap();
        assert_contains(text(&client.ask("tools/call", json!({"name": "echo"}))["error"]["message"]), "cannot be read");
    }
    assert_eq!(scene.outcomes(), ["failed"; 2]);
}

#[test]
fn all_progress_arrives_in_order_before_the_result_under_the_clients_token() {
    let scene = Scene::new(POLICY);
    fs::write(scene.folder.join("finish"), "").unwrap();
    let mut client = scene.client(&[]);
    let meta = json!({"progressToken": "mine", "traceparent": "00-1-2-01"});
    assert_eq!(said(&client.result("tools/call", json!({"name": "slow", "_meta": meta}))), "50");
    assert!(client.notes.iter().all(|note| note["params"]["progressToken"] == "mine"));
    let steps: Vec<f64> = client.notes.iter().map(|note| note["params"]["progress"].as_f64().unwrap() * 2.0).collect();
    assert_eq!(steps, (1..=50).map(f64::from).collect::<Vec<_>>());
    assert_eq!(scene.received("tools/call")[0]["params"]["_meta"]["traceparent"], meta["traceparent"]);
}

#[test]
fn a_call_under_way_when_the_client_leaves_is_reported_cancelled() {
    let scene = Scene::new(POLICY);
    let mut client = scene.client(&[]);
    client.begin("tools/call", json!({"name": "slow", "_meta": {"progressToken": 1}}));
    client.hears("notifications/progress");
    assert_eq!((client.close(), scene.outcomes()), (Some(0), vec!["cancelled".to_owned()]));
}

#[test]
fn a_server_that_dies_or_never_starts_fails_its_own_calls_only() {
    let scene = Scene::new(&reads(&["a__die", "a__echo", "b__echo"]));
    let mut client = Client::initialized(&mut servers(&scene, &["a", "absent", "b"]));
    assert_contains(&client.stderr(), "cannot connect to the server `absent`");
    assert_eq!(client.tools(), ["a__echo", "a__die", "b__echo"]);
    assert_contains(
        text(&client.ask("tools/call", json!({"name": "a__die"}))["error"]["message"]),
        "server `a` failed",
    );
    assert_eq!(client.tools(), ["b__echo"]);
    said(&client.call("b__echo", "{}"));
    assert_refused(&client.call("a__echo", "{}"), "server `a` has ended");
    assert_eq!(scene.outcomes(), ["failed", "succeeded"]);

    let mut alone = Client::start(&mut servers(&scene, &["absent"]));
    assert_contains(text(&alone.ask("initialize", client::hello())["error"]["message"]), "No such file");
    assert_eq!(alone.close(), Some(2));
}

#[test]
fn names_that_could_collide_are_an_error_at_the_start() {
    let scene = Scene::new(&reads(&["a__b__c"]));
    for (names, error) in [(["a", "a__b"], "cannot name"), (["a", "a_"], "cannot name"), (["a", "A"], "is taken")] {
        run(&mut servers(&scene, &names)).exits(2).says(error);
    }
    let mut client = Client::initialized(&mut servers(&scene, &["a", "b"]));
    assert_contains(said(&client.call("a__b__c", "{}")), r#""name":"b__c""#);
}

#[test]
fn the_resources_of_several_servers_are_paged_through_and_read_from_their_own() {
    let scene = Scene::new(&reads(&["b__resources/read"]));
    let mut client = Client::initialized(&mut servers(&scene, &["a", "b"]));
    let (mut uris, mut cursor) = (Vec::new(), Some(json!({})));
    while let Some(params) = cursor {
        let page = client.result("resources/list", params);
        uris.extend(items(&page["resources"]).iter().map(|resource| resource["uri"].clone()));
        cursor = page.get("nextCursor").map(|next| json!({"cursor": next}));
    }
    assert_eq!(uris, ["note://a/0", "note://a/1", "note://b/0", "note://b/1"]);
    assert_eq!(client.ask("resources/list", json!({"cursor": "2"}))["error"]["code"], -32602);
    assert_eq!(client.result("resources/read", json!({"uri": uris[3]}))["contents"][0]["text"], "b");
    assert_eq!(client.ask("resources/read", json!({"uri": uris[0]}))["error"]["data"]["code"], "unknown_tool");
}

#[test]
fn a_client_that_initializes_is_asked_a_stateless_servers_questions() {
    let scene = Scene::new(POLICY);
    fs::write(scene.folder.join("stateless"), "").unwrap();
    let mut client = scene.client(&[]);
    client.begin("tools/call", json!({"name": "echo"}));
    let question = client.receive();
    assert_eq!(question["method"], "roots/list");
    client.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": [{"uri": "file:///work"}]}}));
    assert_contains(
        said(&client.answer()["result"]),
        r#""inputResponses":{"where":{"roots":[{"uri":"file:///work"}]}}"#,
    );
    assert_eq!((scene.gate.entries("decision").len(), scene.outcomes().len()), (1, 1));
}

#[test]
fn a_clearance_that_waits_for_input_serves_the_same_call_once() {
    let scene = Scene::new(POLICY);
    fs::write(scene.folder.join("stateless"), "").unwrap();
    let mut client = Client::start(&mut scene.before_stand_in(&[]));
    let mut call = |path: &str, state: &Value| {
        let mut params = json!({"name": "echo", "arguments": {"path": path}, "_meta": client::stateless()});
        if state.is_string() {
            params["requestState"] = state.clone();
        }
        client.result("tools/call", params)
    };
    let state = call("a", &Value::Null)["requestState"].take();
    assert_refused(&call("a.key", &state), "does not allow");
    let state = call("a", &json!("asked"))["requestState"].take();
    assert_contains(said(&call("a", &state)), r#""requestState":"asked""#);
    assert_eq!(scene.gate.entries("decision").len(), 3);
    assert_eq!(call("a", &state)["resultType"], "input_required");
    assert_eq!(scene.gate.entries("decision").len(), 4);
}
