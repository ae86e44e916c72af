//! Tests of the built programs, run in real time as their users and Lambda run them.

mod commands;
mod connections;
mod console;
mod costs;
mod cross_origin;
mod dev;
mod doctor;
mod endpoints_and_proxies;
mod files;
mod functions;
mod gateway;
mod harness;
mod load;
mod local_stores;
mod mirroring;
mod monitoring;
mod notifications;
mod on_call;
mod package;
mod postgres;
mod released;
#[path = "../common/releases.rs"]
mod releases;
mod repairs;
mod scale;
mod send;
mod send_without_server;
mod senders;
mod spreadsheets;
mod stack;
mod surface;
mod telemetry;
mod terminal;
mod vendors;
