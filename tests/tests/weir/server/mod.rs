//! Accounts, the API and the command line.
