//! Looks tools up in the gate's catalog, which says what binds each one requires.

use api::Client;
use proto::{ListToolsRequest, ListToolsResponse, Tool};
use tonic::Status;

/// Reads the name as the gate does: trimmed, and without case.
pub fn find<'a>(catalog: &'a ListToolsResponse, name: &str) -> Option<&'a Tool> {
    catalog.tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(name.trim()))
}

/// A tool that the catalog lacks requires nothing, and is left for the gate to deny.
pub async fn fetch_tool(client: &Client, name: &str) -> Result<Tool, Status> {
    let catalog = client.evaluator().list_tools(ListToolsRequest {}).await?.into_inner();
    Ok(find(&catalog, name).cloned().unwrap_or_default())
}
