//! `forebay token`, which makes a sender's token and the hash that the settings hold.

use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::output::{CommandOutcome, Output};

pub fn run(output: Output) -> CommandOutcome {
    // Two random UUIDs hold 244 random bits from the operating system.
    let token = format!("fb_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let hash = hex::encode(Sha256::digest(&token));
    let text = format!(
        "token:  {token}\nsha256: {hash}\n\nGive the token to the sender: it is stored nowhere. \
         The hash goes in the sender's\n`token_sha256`, or to `sam deploy --guided`."
    );
    output.show(&json!({"token": token, "sha256": hash}), text);
    CommandOutcome::Done
}
