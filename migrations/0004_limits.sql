-- A tenant with no row, or a null in it, has no such limit.
CREATE TABLE roost_tenants (
    requests_per_second double precision,
    model_calls         integer,
    usd_per_day         double precision,
    tenant              text COLLATE "C" PRIMARY KEY
);

-- What a tenant with a limit has spent on each day (UTC), with the worst case of its calls in flight counted in.
CREATE TABLE roost_spend (
    day    date NOT NULL,
    usd    numeric NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, day)
) WITH (fillfactor = 50);

-- Routers count each other here, to know their share of a rate while Redis is away.
CREATE TABLE roost_routers (
    seen_at timestamptz NOT NULL,
    id      text COLLATE "C" PRIMARY KEY
) WITH (fillfactor = 50);
