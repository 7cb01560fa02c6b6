// Functions in a .rhai file can be called from `when` and `vars`, and used as template helpers, in every rule file.

// Alerts that fire by design.
fn is_routine(alert) {
    alert.labels.alertname == "Watchdog" || alert.labels.severity == "none"
}

// "DiskFull on db1: 2% of the disk is free", less the parts that the alert lacks.
fn describe(alert) {
    let line = default(alert.labels.alertname, "An alert");
    if alert.labels.instance {
        line += ` on ${alert.labels.instance}`;
    }
    let detail = default(alert.annotations.summary, alert.annotations.description);
    if detail {
        line += `: ${firstLine(detail)}`;
    }
    line
}
