//! A forge in a folder: plain files and a bare git repository.
