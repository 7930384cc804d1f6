"""The workload's rule in three forms. Ours and the peers call the very same code."""

import re

TRIMMED = ("first_name", "street")
UPPER_CASED = ("last_name", "city", "postcode", "country")
COUNTRIES = ("NL", "BE", "DE", "FR")
POSTCODE = "^[0-9]{4,5}( [A-Z]{2})?$"
BAD_COUNTRY = "country is not served"
BAD_POSTCODE = "postcode is malformed"
COLUMNS = "id, first_name, last_name, street, city, postcode, country, email, birth_date, balance, updated_at"


def row_rule(reject):
    """The rule as a function of a dict. It takes the exception to raise, so that no peer pays for our imports."""
    is_postcode = re.compile(POSTCODE).match

    def clean(row):
        country = row["country"].strip().upper()
        if country not in COUNTRIES:
            raise reject(BAD_COUNTRY)
        postcode = row["postcode"].strip().upper()
        if not is_postcode(postcode):
            raise reject(BAD_POSTCODE)
        return {
            **row,
            "first_name": row["first_name"].strip(),
            "last_name": row["last_name"].strip().upper(),
            "street": row["street"].strip(),
            "city": row["city"].strip().upper(),
            "postcode": postcode,
            "country": country,
        }

    return clean


def frame_rule(frame):
    import polars as pl  # here, so that the other forms do not pay for it

    return frame.with_columns(
        pl.col(TRIMMED).str.strip_chars(),
        pl.col(UPPER_CASED).str.strip_chars().str.to_uppercase(),
    ).with_columns(
        _reject=pl.when(~pl.col("country").is_in(COUNTRIES))
        .then(pl.lit(BAD_COUNTRY))
        .when(~pl.col("postcode").str.contains(POSTCODE))
        .then(pl.lit(BAD_POSTCODE))
    )


def sql_rule(source, key="id"):
    # OFFSET 0 keeps the planner from computing postcode and country again for the checks.
    return f"""
        select *, case when country not in {COUNTRIES} then '{BAD_COUNTRY}'
                       when postcode !~ '{POSTCODE}' then '{BAD_POSTCODE}' end as _reject
        from (
            select {key}, trim(first_name) as first_name, upper(trim(last_name)) as last_name, trim(street) as street,
                   upper(trim(city)) as city, upper(trim(postcode)) as postcode, upper(trim(country)) as country,
                   email, birth_date, balance, updated_at
            from {source} offset 0
        ) as cleaned"""
