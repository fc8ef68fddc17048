-- Store one file's votes from `staged`, and count the records that had a new one.
with numbered as (
    select *, row_number() over (partition by base, occasion order by record) as nth,
           row_number() over (partition by base order by given_at desc nulls last, record desc) as lateness
    from staged
),

stored as not materialized (
    select id, value, source, import_id, labelled_at from ratings
    union all
    select id, case preferred when 'a' then 1 when 'b' then 0 else 0.5 end, source, import_id, labelled_at from pairs
),

-- A named rater has one vote. Equal nameless votes are numbered, so that the same rows get the same ids again.
-- Before imports had ids, a file's equal votes were stored as one, under `base`.
votes as materialized (
    select n.*, case when rater <> '' or (occasion = 0 and nth = 1) or (lateness = 1 and s.id is not null) then base
                     else hashint8extended(base # occasion, nth) # base end as id
    from numbered n
    left join lateral (select id from stored s where id = n.base and import_id is null and s.source = n.source
                                                 and n.occasion <> 0 offset 0) s on true
    where rater = '' or lateness = 1
),

-- A vote replaces its rater's stored one, unless it is older, or this file has said the same before.
compared as materialized (
    select v.*, s.id is null as absent, s.import_id as holder,
           s.value <> v.value and not coalesce(given_at < latest, false) and not coalesce(repeated, copied, false)
           and not coalesce(s.import_id is null and labelled_at > case
                   when s.source in ('review', 'feedback') then given_at
                   when s.source = v.source then to_timestamp(%(saved)s::int8 + 1) end, false) as replaces
    from votes v
    left join lateral (select * from stored where id = v.id offset 0) s on true,
    lateral (select max(h.given_at) as latest, bool_or(digest = %(digest)s) as copied,
                    (array_agg(h.value = v.value and h.given_at is not distinct from v.given_at order by import_id desc)
                        filter (where file = %(file)s))[1] as repeated
             from held h where h.id = v.id and s.value <> v.value) said
),

new_ratings as (
    insert into ratings (id, output_id, kind, value, origin, rater, evidence, source)
    select id, first, kind, value, origin, rater, evidence, source from compared
    where second = 0 and (absent or replaces) order by id
    on conflict (id) do update set value = excluded.value, labelled_at = now()
),

new_pairs as (
    insert into pairs (id, output_a, output_b, preferred, origin, rater, evidence, source)
    select id, first, second, case value when 1 then 'a' when 0 then 'b' else 'tie' end, origin, rater, evidence, source
    from compared where second <> 0 and (absent or replaces) order by id
    on conflict (id) do update set preferred = excluded.preferred, labelled_at = now()
),

noted as (
    insert into held select running_import(), id, value, %(file)s, %(digest)s, given_at from compared
    where rater <> '' or holder <> running_import()
)

select count(distinct record) from compared where absent or replaces
