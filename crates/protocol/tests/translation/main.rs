//! Requests, replies and errors between the dialects of 0.3 and 1.0.

#![cfg(test)]

mod errors;
mod replies;
mod requests;
mod round_trip;
mod support;
