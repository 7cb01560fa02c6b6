mod bad_input;
mod credentials;
mod endpoints;
mod forms;
mod github;
mod pubsub;
mod schemes;
