-- One row for each label to learn from. `target` is the chance that `first` beats `second` or,
-- where `second` is 0, that `first` gets a thumb up. `rater` is blank unless one named rater gave it.
with usable as materialized (
    select o.id, o.prompt_id, o.elo, o.elo_origin, o.created_at, p.group_id, p.split, p.agent,
           length(o.text) as length
    from outputs o join prompts p on p.id = o.prompt_id
    where o.enabled and p.goal_id = %(goal)s and p.split <> 'none'
      and (%(agent)s::text is null or p.agent = %(agent)s)
),

marks as (
    select u.id, u.prompt_id, kind, origin, avg(value) as value, count(*) as votes, bool_and(evidence) as evidence,
           min(source) as source, max(labelled_at) as labelled_at,
           case when min(rater) = max(rater) then min(rater) else '' end as rater
    from ratings join usable u on u.id = output_id
    group by u.id, u.prompt_id, kind, origin
    union all
    select id, prompt_id, 'elo', elo_origin, elo, 1, true, 'elo', created_at, '' from usable where elo is not null
),

-- Only marks of one kind and origin are on one scale.
ranked as materialized (
    select *, count(*) over rivals as rivals, row_number() over (rivals order by value, id) as place
    from marks
    window rivals as (partition by prompt_id, kind, origin)
),

-- A score's scale comes from scales.py. Elo has none, so its outermost hundredths stand in.
scales as (
    select 'score' as kind, *
    from unnest(%(origins)s::text[], %(sources)s::text[], %(lows)s::float8[], %(spans)s::float8[])
         as given (origin, source, low, span)
    union all
    select kind, origin, source, ends[1], ends[2] - ends[1]
    from (select kind, origin, source, percentile_disc(array[0.01, 0.99]) within group (order by value) as ends
          from ranked where kind <> 'score' group by kind, origin, source) ranges
),

-- However many outputs a prompt has, only those near the two ends can be among its pairs.
gaps as (
    select high.id as winner, low.id as loser, high.kind, high.origin, high.source, high.value - low.value as gap,
           high.evidence and low.evidence as evidence, greatest(high.labelled_at, low.labelled_at) as labelled_at,
           case when high.rater = low.rater then high.rater else '' end as rater,
           row_number() over (partition by prompt_id, kind, origin order by high.id # low.id) as draw
    from ranked high join ranked low using (prompt_id, kind, origin)
    where high.value - low.value > case when kind = 'thumb' then 0 else %(margin)s end
      and high.place > high.rivals - %(reach)s and low.place <= %(reach)s
),

labels as (
    select output_a as first, output_b as second,
           avg(case preferred when 'a' then 1 when 'b' then 0 else 0.5 end)::float8 as target,
           sqrt(least(count(*), 4)) as strength, origin, bool_or(evidence) as evidence, min(source) as source,
           bool_or(preferred = 'a') and bool_or(preferred = 'b') as conflict, max(labelled_at) as labelled_at,
           0 as indirect, case when min(rater) = max(rater) then min(rater) else '' end as rater
    from pairs where output_a in (select id from usable)
    group by output_a, output_b, origin
    union all
    select least(winner, loser), greatest(winner, loser), (winner < loser)::int,
           0.5 + 0.5 * gap / greatest(span, gap), origin, evidence, source, false, labelled_at, 1, rater
    from gaps join scales using (kind, origin, source)
    where draw <= %(per_prompt)s
    union all
    -- Thumbs, and scores with no rival to make a pair with, placed on their scale.
    select id, 0, case when kind = 'thumb' then value else least(greatest((value - low) / span, 0), 1) end,
           sqrt(least(votes, 4)), origin, evidence, source, false, labelled_at, (kind = 'score')::int, rater
    from ranked join scales using (kind, origin, source)
    where kind = 'thumb' or (kind = 'score' and rivals = 1 and span > 0)
),

-- Where several say the same thing, people come before checks, and checks before a judge.
chosen as (
    select distinct on (first, second) * from labels
    order by first, second, origin = 'judge', origin = 'checks', indirect, evidence desc, target, strength
)

select a.prompt_id, first, second, target, strength, origin, evidence, source, conflict, a.group_id, a.split,
       a.length as first_length, coalesce(b.length, 0) as second_length,
       (extract(epoch from labelled_at) * 1e6)::bigint as labelled_at, a.agent, rater
from chosen join usable a on a.id = first left join usable b on b.id = second
where second = 0 or b.id is not null
order by first # second, first
limit %(limit)s
