//! The keyfold home: profiles, settings and links.
