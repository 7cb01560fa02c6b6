mod bad_input;
mod endpoints;
mod github;
mod pubsub;
mod schemes;
