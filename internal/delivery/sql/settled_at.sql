-- This gives the time by which an account's reports in a mailing had settled. Its blanks are those two.
(SELECT max(coalesce(d.settled_at, 'infinity')) FROM nightjar.deliveries d WHERE d.mailing_id = %s AND d.account = %s)
