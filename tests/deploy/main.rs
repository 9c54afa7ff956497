//! What ships around the binary: the chart, the examples and the web configuration.

mod certificates;
mod helm;
mod kubelet;
mod operator;

mod chart;
mod cluster;
mod examples;
mod pods;
mod routing;
mod rules;
mod web_config;
