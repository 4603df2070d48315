//! filecheck
