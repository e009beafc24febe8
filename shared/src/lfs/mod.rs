//! Git LFS: the pointer that stands for large content, and the API that moves it.

pub mod batch;
pub mod pointer;
