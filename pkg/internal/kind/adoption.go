package kind

// Adoption takes over a cluster that another tool made.
const Adoption = "adoption"
