//! Checks, differentiates, fuses and schedules `graph!` functions.
