-- The labels of those attributes, joined in order.
SELECT label FROM attribute JOIN label USING (type) WHERE role = 'link' ORDER BY attribute, state;
