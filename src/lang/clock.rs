//! Times as users write them: cron lines in a time zone, and moments.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A cron line in a time zone.
#[derive(Debug, Clone)]
pub struct Clock {
    cron: Box<Cron>,
    zone: TimeZone,
    /// For a range of hours, the time of day at which it closes. The cron line is then its start.
    closes: Option<Box<Self>>,
    pub written: String,
}

impl Clock {
    /// Five fields, or six with the seconds first.
    pub fn parse(written: &str, zone: &TimeZone) -> Result<Self, String> {
        let cron: Cron = written
            .parse()
            .map_err(|error| format!("`{written}` is not a cron line (minute hour day month weekday): {error}"))?;
        let clock = Self { cron: Box::new(cron), zone: zone.clone(), closes: None, written: written.trim().to_owned() };
        clock.next_after(Timestamp::UNIX_EPOCH).map(|_| clock).ok_or_else(|| format!("`{written}` never comes due"))
    }

    /// A cron line, or a time of day such as `07:00`, with days in front if it is not for all.
    pub fn parse_time(written: &str, zone: &TimeZone) -> Result<Self, String> {
        let Some(found) = crate::pattern!(r"^\s*(?:([A-Za-z,-]+)\s+)?(\d\d?):(\d\d)\s*$").captures(written) else {
            return Self::parse(written, zone);
        };
        let days = found.get(1).map_or("*", |days| days.as_str());
        // With days in front, `24:00` would belong to the next one.
        let is_midnight = (days, &found[2], &found[3]) == ("*", "24", "00");
        let line = format!("{} {} * * {days}", &found[3], if is_midnight { "0" } else { &found[2] });
        Self::parse(&line, zone).map_err(|_| format!("`{written}` is not a time such as `07:00` or `MON-FRI 09:00`"))
    }

    /// A cron line, or a range such as `22:00-07:00` or `MON-FRI 09:00-17:00`. The days are those on which it starts.
    pub fn parse_hours(written: &str, zone: &TimeZone) -> Result<Self, String> {
        if !written.contains(':') {
            return Self::parse(written, zone);
        }
        let range = written.rsplit_once(['-', '–']).filter(|(start, end)| start.contains(':') && end.contains(':'));
        let (start, end) = range.ok_or_else(|| format!("`{written}` is not a range such as `22:00-07:00`"))?;
        let closes = Some(Box::new(Self::parse_time(end, zone)?));
        Ok(Self { closes, written: written.trim().to_owned(), ..Self::parse_time(start, zone)? })
    }

    /// A fixed time of day comes once on a day when the clocks change, even if they skip or repeat it.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole_second = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        Some(self.cron.find_next_occurrence(&whole_second, false).ok()?.timestamp())
    }

    /// `now` if the line holds for the present minute, or else the start of the next minute that it holds for.
    pub fn opening(&self, now: Timestamp) -> Timestamp {
        if let Some(closes) = &self.closes {
            let yesterday = now.checked_sub(jiff::SignedDuration::from_hours(25)).ok();
            let starts = std::iter::successors(yesterday, |time| self.next_after(*time)).skip(1);
            let is_open = starts.take_while(|start| *start <= now).any(|start| closes.next_after(start) > Some(now));
            return if is_open { now } else { self.next_after(now).unwrap_or(Timestamp::MAX) };
        }
        let unit = if self.written.split_whitespace().count() > 5 { 1 } else { 60 };
        let before = Timestamp::from_second(now.as_second() / unit * unit - 1).unwrap_or(now);
        self.next_after(before).unwrap_or(Timestamp::MAX).max(now)
    }
}

/// A time as people give it on a command line: exact, local, or as how long ago.
pub fn moment(text: &str) -> Result<Timestamp, String> {
    let ago = humantime::parse_duration(text).ok().and_then(|ago| Timestamp::now().checked_sub(ago).ok());
    let local = || TimeZone::system().to_timestamp(text.parse().ok()?).ok();
    ago.or_else(|| text.parse().ok())
        .or_else(local)
        .ok_or_else(|| "write how long ago, such as 2h or 7d, or a time such as 2026-01-05T09:00".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    #[test]
    fn the_next_time_is_in_the_clocks_zone() {
        let clock = Clock::parse("0 9 * * *", &TimeZone::fixed(jiff::tz::offset(9))).unwrap();
        assert_eq!(clock.next_after(at("2026-01-05T00:00:00Z")), Some(at("2026-01-06T00:00:00Z")));
    }

    #[test]
    fn a_range_holds_from_its_start_until_its_end_also_over_midnight() {
        let clock = Clock::parse_hours("MON-FRI 22:00-07:00", &TimeZone::UTC).unwrap();
        for (now, opening) in [
            ("2026-01-09T22:00:00Z", "2026-01-09T22:00:00Z"),
            ("2026-01-10T06:59:59Z", "2026-01-10T06:59:59Z"),
            ("2026-01-10T07:00:00Z", "2026-01-12T22:00:00Z"),
            ("2026-01-12T03:00:00Z", "2026-01-12T22:00:00Z"),
        ] {
            assert_eq!(clock.opening(at(now)), at(opening), "{now}");
        }
    }

    #[test]
    fn the_hour_24_is_only_midnight_with_no_day() {
        assert!(Clock::parse_hours("FRI 18:00-24:00", &TimeZone::UTC).is_ok());
        for written in ["FRI 24:00", "24:30"] {
            assert!(Clock::parse_time(written, &TimeZone::UTC).is_err(), "{written}");
        }
    }

    #[test]
    fn hours_are_open_now_or_at_their_next_start() {
        let clock = Clock::parse("* 9-17 * * *", &TimeZone::UTC).unwrap();
        assert_eq!(clock.opening(at("2026-01-05T17:59:30Z")), at("2026-01-05T17:59:30Z"));
        assert_eq!(clock.opening(at("2026-01-05T18:00:00Z")), at("2026-01-06T09:00:00Z"));
    }
}
