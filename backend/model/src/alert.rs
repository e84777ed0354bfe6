//! The alert document.
