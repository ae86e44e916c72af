//! `forebay token`, which makes a sender's token and the hash that the settings hold.

use forebay_core::random_token;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::output::{CommandOutcome, Output};

pub fn run(output: Output) -> CommandOutcome {
    let token = random_token();
    let hash = hex::encode(Sha256::digest(&token));
    let text = format!(
        "token:  {token}\nsha256: {hash}\n\nGive the token to the sender: it is stored nowhere. \
         The hash goes in the sender's\n`token_sha256`, or to `sam deploy --guided`."
    );
    output.show(&json!({"token": token, "sha256": hash}), text);
    CommandOutcome::Done
}
