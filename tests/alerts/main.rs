//! The shipped rules, routes and runbooks, and the audit.

mod audit;
mod corpus;
mod exporter;
mod routing;
mod rules;
