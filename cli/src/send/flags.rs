//! Rewords the API's advice, which names headers and parameters, as this command's flags.

/// The API puts each such piece of advice in backticks.
pub fn in_flags(message: &str) -> String {
    let pieces = message.split('`').map(|piece| flag_for(piece).unwrap_or_else(|| piece.into()));
    pieces.collect::<Vec<_>>().join("`")
}

fn flag_for(advice: &str) -> Option<String> {
    if let Some(parameter) = advice.strip_prefix("?param.") {
        return Some(format!("--param {parameter}"));
    }
    if advice == "?snapshot=true" {
        return Some("--snapshot".into());
    }
    if advice == "?rows=N" {
        return Some("--rows N".into());
    }
    if advice == "Authorization: Bearer TOKEN" {
        return Some("--token TOKEN".into());
    }
    if advice.ends_with(": …") {
        return Some(format!("--header '{advice}'"));
    }
    let media_type = advice.strip_prefix("Content-Type: ")?;
    Some(match (media_type, media_type.split_once("; charset=")) {
        (_, Some((_, charset))) => format!("--charset {charset}"),
        ("text/csv", _) => "--format csv".into(),
        ("application/json", _) => "--format json".into(),
        _ => return None,
    })
}
