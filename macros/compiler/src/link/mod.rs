//! Lets a macro see the items that its own item names.
