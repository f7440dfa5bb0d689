<View>
  <Text name="text" value="$text" />
  <Table name="fields" value="$fields" />
  <Choices name="label" toName="text" choice="single">
    <Choice value="cat" />
    <Choice value="None" />
    <Choice value="＄5 &lt;b&gt;&amp;&quot;" alias="$5 &lt;b&gt;&amp;&quot;" />
  </Choices>
  <TextArea name="new_label" toName="text" placeholder="Type a new class" maxSubmissions="1" editable="true" />
</View>
<!-- skbayes-al/1/dde1def9d46c -->
