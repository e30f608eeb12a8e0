//! `vectors.jsonl` was written by Python's protobuf library from the official SDK's descriptors (a2a-sdk 1.4.1
//! and 0.3.26). It sets every field of every request and reply.

mod descriptors;
mod transcoding;
mod transport;
