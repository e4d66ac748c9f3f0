-- This says whether a row has a warning. Its blanks are the job, a condition on the warning w, and the row's mark. It
-- is one look into the index for each row, whatever the planner believes, and none of its names can hide a column of
-- the application's.
((SELECT true FROM (SELECT w.mark FROM nightjar.warnings w WHERE w.job = %s AND %s) nightjar_warning (nightjar_mark)
 WHERE nightjar_mark = %s) IS TRUE)
