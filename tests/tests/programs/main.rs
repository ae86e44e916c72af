//! The built programs, run as their users and Lambda run them, in real time.

mod commands;
mod connections;
mod console;
mod costs;
mod dev;
mod doctor;
mod files;
mod functions;
mod gateway;
mod harness;
mod mirroring;
mod monitoring;
mod notices;
mod on_call;
mod pages;
mod postgres;
mod released;
#[path = "../common/releases.rs"]
mod releases;
mod repairs;
mod routes_to_aws;
mod scale;
mod send;
mod spreadsheets;
mod stack;
mod store_trouble;
mod surface;
mod telemetry;
mod terminal;
mod vendors;
