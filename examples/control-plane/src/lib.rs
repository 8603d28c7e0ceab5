//! What the example's control plane and its agent say to each other.

#![allow(missing_docs, reason = "generated code")]

tonic::include_proto!("hodei.example");
